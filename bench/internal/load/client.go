package load

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"time"
)

// A Round is what the harness asks of a client program, which answers with a [Timing].
type Round struct {
	Workers  int
	Duration time.Duration
}

// Echo calls the tool echo and returns the text of its result.
type Echo func(ctx context.Context, text string) (string, error)

// Client is the main function of a client under test. It runs each [Round] that
// comes on standard input, as JSON, and exits at the first wrong reply.
func Client(connect func(ctx context.Context, url string) (Echo, error)) {
	url := flag.String("url", "", "the server's endpoint")
	file := flag.String("text", "", "the `file` whose text is sent")
	flag.Parse()
	if err := serveRounds(context.Background(), connect, *url, *file); err != nil {
		log.Fatal(err)
	}
}

func serveRounds(ctx context.Context, connect func(context.Context, string) (Echo, error), url, file string) error {
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	echo, err := connect(ctx, url)
	if err != nil {
		return err
	}
	text := string(data)
	for rounds := json.NewDecoder(os.Stdin); rounds.More(); {
		var round Round
		if err := rounds.Decode(&round); err != nil {
			return err
		}
		timing, err := Run(ctx, round.Workers, round.Duration, func(int) error {
			got, err := echo(ctx, text)
			if err == nil && got != text {
				err = fmt.Errorf("echo returned another text: %.200q", got)
			}
			return err
		})
		if err != nil {
			return err
		}
		if err := json.NewEncoder(os.Stdout).Encode(timing); err != nil {
			return err
		}
	}
	return nil
}

// PooledTransport keeps a connection for every worker, where Go's default keeps two.
func PooledTransport() *http.Transport {
	return &http.Transport{MaxIdleConnsPerHost: 256}
}
