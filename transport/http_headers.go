package transport

import (
	"net/http"
	"strings"

	"github.com/mayfly/mayfly/internal/headers"
	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

// checkedRequest returns the request that m holds, if its headers say the same.
func checkedRequest(h http.Header, m *wire.Message) (*mcp.Request, error) {
	if version := m.Meta.Text(mcp.MetaProtocolVersion); version != "" {
		if err := checkHeader(h, headers.Version, version, true); err != nil {
			return nil, err
		}
	}
	req, err := modernRequest(m)
	if err == nil || mcp.CodeOf(err) == mcp.CodeMethodNotFound {
		if err := checkNamingHeaders(h, m, true); err != nil {
			return nil, err
		}
	}
	if err != nil {
		return nil, err
	}
	req.ParamHeaders, err = paramHeaders(h)
	return req, err
}

// checkNamingHeaders compares Mcp-Method and Mcp-Name with the body. A legacy
// client need not send them, but a proxy may have believed those that it sent.
func checkNamingHeaders(h http.Header, m *wire.Message, required bool) error {
	if m.IsResponse() {
		return nil
	}
	if err := checkHeader(h, headers.Method, m.Method, required); err != nil {
		return err
	}
	if member := mcp.NameMember(m.Method); member != "" {
		return checkHeader(h, headers.Name, m.Members.Text(member), required)
	}
	return nil
}

func checkHeader(h http.Header, key, want string, required bool) error {
	switch values := h[key]; {
	case len(values) == 0 && !required:
		return nil
	case len(values) == 0:
		return headers.Mismatch(key, "is missing; the body calls for %.200q", want)
	case len(values) > 1:
		return headers.Mismatch(key, "is repeated")
	}
	got := h[key][0]
	if key == headers.Name {
		var err error
		if got, err = headers.Decode(got); err != nil {
			return headers.Mismatch(key, "%v", err)
		}
	}
	if got != want {
		return headers.Mismatch(key, "is %.200q, but the body has %.200q", got, want)
	}
	return nil
}

// noParamHeaders says that a client could have sent some and did not.
var noParamHeaders = map[string]string{}

func paramHeaders(h http.Header) (map[string]string, error) {
	params := noParamHeaders
	for key, values := range h {
		name, isParam := strings.CutPrefix(key, headers.ParamPrefix)
		if !isParam {
			continue
		}
		if len(values) != 1 {
			return nil, headers.Mismatch(key, "is repeated")
		}
		if len(params) == 0 {
			params = map[string]string{}
		}
		params[strings.ToLower(name)] = values[0]
	}
	return params, nil
}
