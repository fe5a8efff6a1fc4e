package scan

import (
	"bytes"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// common holds the strings that nearly every message has, by their JSON form.
var common = func() map[string]string {
	m := map[string]string{}
	for _, s := range []string{
		"jsonrpc", "id", "method", "params", "result", "error", "_meta", "name", "uri", "arguments",
		"resultType", "complete", "content", "structuredContent", "isError", "progressToken", "progress",
		"tools/call", "tools/list", "resources/read", "prompts/get", "notifications/progress", "2026-07-28",
		"io.modelcontextprotocol/protocolVersion", "io.modelcontextprotocol/clientCapabilities",
		"io.modelcontextprotocol/clientInfo", "io.modelcontextprotocol/serverInfo",
	} {
		m[`"`+s+`"`] = s
	}
	return m
}()

// Text returns the content of a JSON string, with U+FFFD for anything that is
// not Unicode, or "" for another kind of value.
func Text(v jsontext.Value) string {
	s, _ := Name(v)
	return s
}

// Name is Text for identifiers: ok reports a string of valid Unicode.
func Name(v jsontext.Value) (s string, ok bool) {
	if s, ok := common[string(v)]; ok {
		return s, true
	}
	if len(v) < 2 || v[0] != '"' {
		return "", false
	}
	if inner := v[1 : len(v)-1]; bytes.IndexByte(inner, '\\') < 0 && utf8.Valid(inner) {
		return string(inner), true
	}
	unquoted, err := jsontext.AppendUnquote(nil, v)
	return string(unquoted), err == nil
}

// AppendQuote appends s as a JSON string, with U+FFFD for invalid UTF-8.
func AppendQuote(dst []byte, s string) []byte {
	dst, _ = jsontext.AppendQuote(dst, s) // the only error says that it replaced something
	return dst
}
