// Command legacy is a stdio server of revision 2025-11-25 for gateways to stand
// in front of. It does as little as it can, so as not to hold them up: each
// of its tools is an echo. Like real servers it writes each reply by itself.
package main

import (
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mayfly/mayfly/bench/internal/fixture"
)

const toolFormat = `{"name":%q,"description":%q,"inputSchema":{"type":"object","properties":{"text":{"type":"string"}},"required":["text"]}}`

type request struct {
	ID     jsontext.Value `json:"id"`
	Method string         `json:"method"`
	Params struct {
		Arguments struct {
			Text jsontext.Value `json:"text"`
		} `json:"arguments"`
	} `json:"params"`
}

func main() {
	tools := fmt.Appendf(nil, toolFormat, "echo", fixture.EchoDescription)
	for name := range fixture.QuoteTools(fixture.ParseFlags().Tools) {
		tools = fmt.Appendf(tools, ","+toolFormat, name, fixture.EchoDescription)
	}
	var reply []byte
	for in := jsontext.NewDecoder(os.Stdin); ; {
		var req request
		if err := json.UnmarshalDecode(in, &req); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		if req.ID == nil {
			continue
		}
		reply = fmt.Appendf(reply[:0], `{"jsonrpc":"2.0","id":%s,`, []byte(req.ID))
		switch req.Method {
		case "tools/call":
			reply = fmt.Appendf(reply, `"result":{"content":[{"type":"text","text":%s}]}`, []byte(req.Params.Arguments.Text))
		case "tools/list":
			reply = fmt.Appendf(reply, `"result":{"tools":[%s]}`, tools)
		case "initialize":
			reply = append(reply, `"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"legacy","version":"1.0.0"}}`...)
		case "ping":
			reply = append(reply, `"result":{}`...)
		default:
			reply = append(reply, `"error":{"code":-32601,"message":"Method not found"}`...)
		}
		if _, err := os.Stdout.Write(append(reply, "}\n"...)); err != nil {
			log.Fatal(err)
		}
	}
}
