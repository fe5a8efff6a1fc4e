package main

import (
	"context"
	"fmt"

	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/server"
)

const watched = "test://watched-resource"

func addResources(s *server.Server) {
	server.Resource(s, mcp.Resource{URI: "test://static-text", Name: "static-text", Description: "Some text.", MIMEType: "text/plain"},
		func(context.Context) (string, error) { return "This is the content of the static text resource.", nil })
	server.Resource(s, mcp.Resource{URI: "test://static-binary", Name: "static-binary", Description: "A picture.", MIMEType: "image/png"},
		func(context.Context) ([]byte, error) { return pixel(), nil })
	server.Resource(s, mcp.Resource{URI: watched, Name: "watched", Description: "Something to subscribe to.", MIMEType: "text/plain"},
		func(context.Context) (string, error) { return "Watch this.", nil })

	type item struct {
		ID string `json:"id"`
	}
	server.Template(s, mcp.ResourceTemplate{URITemplate: "test://template/{id}/data", Name: "data", Description: "Data for an id.", MIMEType: "application/json"},
		func(_ context.Context, in item) (string, error) {
			return fmt.Sprintf(`{"id":%s,"templateTest":true,"data":%s}`, mcp.Quote(in.ID), mcp.Quote("Data for ID: "+in.ID)), nil
		})
}
