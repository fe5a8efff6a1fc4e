// Command lambda is an MCP server behind an AWS Lambda function URL, whose
// invoke mode must be RESPONSE_STREAM.
//
// Each round of a call may meet a new instance, so all need the same MAYFLY_KEYS.
package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/aws/aws-lambda-go/lambdaurl"

	"github.com/mayfly/mayfly/server"
	"github.com/mayfly/mayfly/telemetry"
	"github.com/mayfly/mayfly/telemetry/export"
	"github.com/mayfly/mayfly/transport"
)

type guest struct {
	Name string `json:"name" description:"Who the guest is."`
}

type confirmation struct {
	Book bool `json:"book" title:"Book it"`
}

func greet(_ context.Context, in guest) (string, error) { return "Hello, " + in.Name + ".", nil }

func book(ctx context.Context, in guest) (string, error) {
	// The offer travels with the client, sealed, to whichever instance gets the answer.
	offer, err := server.Once(ctx, "offer", func() (string, error) { return rand.Text()[:6], nil })
	if err != nil {
		return "", err
	}
	answer, err := server.Ask[confirmation](ctx, "confirm", fmt.Sprintf("Book table %s for %s?", offer, in.Name))
	if err != nil || !answer.Book {
		return "Nothing was booked.", err
	}
	return "Booked table " + offer + ".", nil
}

func main() {
	logs := telemetry.NewLog(os.Stderr, nil)
	providers, err := export.Start(context.Background(), &export.Options{Service: "bookings", Logger: logs.Logger})
	if err != nil {
		log.Fatal(err)
	}
	s := server.New("bookings", "1.0.0", &server.Options{Logger: logs.Logger})
	server.Tool(s, "greet", "Greet a guest.", greet)
	server.Tool(s, "book", "Book a table, once the user has agreed.", book)
	observed := telemetry.Server(s, &telemetry.Options{TracerProvider: providers.Tracer, MeterProvider: providers.Meter, Logger: logs.Logger})

	endpoint, err := transport.NewHTTP(observed, &transport.HTTPOptions{Logger: logs.Logger})
	if err != nil {
		log.Fatal(err)
	}
	lambdaurl.Start(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		endpoint.ServeHTTP(w, r)
		// Lambda freezes the process when the reply ends, which is when this function returns.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), time.Second)
		defer cancel()
		if err := providers.Flush(ctx); err != nil {
			logs.Warn("telemetry was not exported", "error", err)
		}
		_ = logs.Flush(r.Context()) // there is nowhere left to complain
	}))
}
