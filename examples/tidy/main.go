// Command tidy deletes the backup files in a folder, once the user has agreed.
//
//	tidy [-listen ADDR] FOLDER
//
// Replicas that share MAYFLY_KEYS can each take any round of a call.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/mayfly/mayfly/server"
	"github.com/mayfly/mayfly/transport"
)

type leftovers struct {
	Suffix string `json:"suffix" enum:".bak,.orig,.tmp" default:".bak" description:"How the files' names end."`
}

type confirmation struct {
	Delete bool `json:"delete" title:"Delete them"`
}

type report struct {
	Deleted []string `json:"deleted"`
}

func addTidy(s *server.Server, folder *os.Root) {
	server.Tool(s, "tidy", "Delete backup files.", func(ctx context.Context, in leftovers) (report, error) {
		// Once keeps this list, so a file that appears while the user thinks is safe.
		files, err := server.Once(ctx, "scan", func() ([]string, error) { return fs.Glob(folder.FS(), "*"+in.Suffix) })
		if err != nil || len(files) == 0 {
			return report{}, err
		}
		answer, err := server.Ask[confirmation](ctx, "confirm", fmt.Sprintf("Delete %q?", files))
		if err != nil || !answer.Delete {
			return report{}, err // not answered yet, refused, or the client cannot ask
		}
		for _, file := range files {
			err = errors.Join(err, folder.Remove(file))
		}
		return report{files}, err
	})
}

func main() {
	listen := flag.String("listen", "", "serve HTTP at this `address` instead of stdio")
	if flag.Parse(); flag.NArg() != 1 {
		log.Fatal("usage: tidy [-listen ADDR] FOLDER")
	}
	if err := run(*listen, flag.Arg(0)); err != nil {
		log.Fatal(err)
	}
}

func run(listen, path string) error {
	folder, err := os.OpenRoot(path)
	if err != nil {
		return err
	}
	defer folder.Close()
	s := server.New("tidy", "1.0.0", nil)
	addTidy(s, folder)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if listen != "" {
		return transport.ListenAndServe(ctx, listen, s, nil)
	}
	return transport.ServeStdio(ctx, s, nil)
}
