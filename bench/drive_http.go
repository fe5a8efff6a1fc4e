package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"
)

// An httpConn is one client's connection. It writes requests by hand, because
// http.Client costs more than the servers that it would measure.
type httpConn struct {
	net.Conn
	in           *bufio.Reader
	header       string // the lines that every request has
	out, request []byte
	reply        bytes.Buffer
}

func dialHTTP(r *rig) (*httpConn, error) {
	addr := r.addr("front")
	conn, err := net.DialTimeout("tcp", addr, patience)
	if err != nil {
		return nil, err
	}
	r.onClose(func() {
		_ = conn.(*net.TCPConn).SetLinger(0) // or rounds of listeners would use up the ports
		conn.Close()
	})
	c := &httpConn{Conn: conn, in: bufio.NewReader(conn)}
	c.header = "POST /mcp HTTP/1.1\r\nHost: " + addr + "\r\nUser-Agent: bench-client/1.0.0\r\n" +
		"Accept: application/json, text/event-stream\r\nContent-Type: application/json\r\n"
	if r.issuer != nil {
		token, err := r.issuer.token("http://" + addr + "/mcp")
		if err != nil {
			return nil, err
		}
		c.header += "Authorization: Bearer " + token + "\r\n"
	}
	return c, nil
}

// post sends a body with further header lines, and returns when the reply's header has come.
func (c *httpConn) post(header string, body []byte) (*http.Response, error) {
	c.out = fmt.Appendf(c.out[:0], "%s%sContent-Length: %d\r\n\r\n", c.header, header, len(body))
	if err := c.SetDeadline(time.Now().Add(patience)); err != nil {
		return nil, err
	}
	if _, err := (&net.Buffers{c.out, body}).WriteTo(c.Conn); err != nil {
		return nil, err
	}
	res, err := http.ReadResponse(c.in, nil)
	if err == nil && res.StatusCode/100 != 2 {
		text, _ := io.ReadAll(io.LimitReader(res.Body, 400)) // the status is the error
		err = fmt.Errorf("HTTP %s: %s", res.Status, text)
	}
	return res, err
}

func (c *httpConn) open(call *call, id []byte) (*http.Response, error) {
	var header string
	if !call.legacy {
		header = "Mcp-Protocol-Version: " + modernVersion + "\r\nMcp-Method: " + call.method + "\r\n"
		if name := call.name(); name != "" {
			header += "Mcp-Name: " + name + "\r\n"
		}
	}
	c.request = call.appendRequest(c.request[:0], id)
	return c.post(header, c.request)
}

func (c *httpConn) send(call *call, id []byte) (reply []byte, streamed bool, err error) {
	res, err := c.open(call, id)
	if err != nil {
		return nil, false, err
	}
	c.reply.Reset()
	_, err = c.reply.ReadFrom(res.Body)
	return c.reply.Bytes(), strings.HasPrefix(res.Header.Get("Content-Type"), "text/event-stream"), err
}

// handshake makes c a legacy client.
func (c *httpConn) handshake() error {
	const idHeader = "Mcp-Session-Id"
	res, err := c.post("", []byte(`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"`+
		legacyVersion+`","capabilities":{`+capabilities+`},"clientInfo":`+clientInfo+`}}`))
	if err != nil {
		return err
	}
	res.Body.Close() // reads it to its end
	c.header += "Mcp-Protocol-Version: " + legacyVersion + "\r\n"
	if id := res.Header.Get(idHeader); id != "" {
		c.header += idHeader + ": " + id + "\r\n"
	}
	if res, err = c.post("", []byte(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)); err != nil {
		return err
	}
	return res.Body.Close()
}

// overHTTP drives the contender's endpoint, with one request at a time on each connection.
func overHTTP(ctx context.Context, r *rig) (round, error) {
	if err := r.start(ctx); err != nil {
		return nil, err
	}
	conns := make([]*httpConn, r.inFlight)
	for i := range conns {
		var err error
		if conns[i], err = dialHTTP(r); err == nil && r.call.legacy {
			err = conns[i].handshake()
		}
		if err != nil {
			return nil, err
		}
	}
	var n ids
	return r.underLoad(ctx, cmp.Or(r.call.counts, 1), func(worker int) error {
		return perform(r.call, &n, conns[worker].send)
	}), nil
}
