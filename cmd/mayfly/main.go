// Command mayfly puts any MCP server behind a stateless endpoint, and talks to
// servers from a terminal or a script. Run "mayfly help" for its commands.
package main

import (
	"os"

	"github.com/mayfly/mayfly/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
