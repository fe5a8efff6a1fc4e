// Command files lets a model list, search and read the text in one folder, on
// standard input and output.
//
//	files [FOLDER]
//
// It changes nothing and cannot leave the folder, which by default is the
// current one. It shows neither links nor names that begin with a dot, such as .env.
package main

import (
	"cmp"
	"context"
	"flag"
	"log"
	"os"

	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/server"
	"github.com/mayfly/mayfly/transport"
)

func main() {
	if flag.Parse(); flag.NArg() > 1 {
		log.Fatal("usage: files [FOLDER]")
	}
	root, err := os.OpenRoot(cmp.Or(flag.Arg(0), "."))
	if err != nil {
		log.Fatal(err)
	}
	f := folder{root}

	s := server.New("files", "1.0.0", &server.Options{
		Instructions: "Paths are relative to one folder, with forward slashes. Search first, then read the lines that matter.",
		Static:       true,
	})
	readOnly := server.ToolOptions{Annotations: &mcp.ToolAnnotations{ReadOnly: true, OpenWorld: new(false)}}
	server.Tool(s, "list", "List a folder.", f.list, readOnly)
	server.Tool(s, "search", "Find the lines that match a regular expression, in text files of up to 8 MiB.", f.search, readOnly)
	server.Tool(s, "read", "Read a text file, or some of its lines.", f.read, readOnly)
	server.Template(s, mcp.ResourceTemplate{URITemplate: "file:///{+path}", Name: "file", MIMEType: "text/plain"}, f.resource)

	if err := transport.ServeStdio(context.Background(), s, nil); err != nil {
		log.Fatal(err)
	}
}
