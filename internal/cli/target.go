package cli

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/net/http/httpguts"
)

const targetHelp = `A TARGET is a URL, or "-- COMMAND [ARG...]" at the end of the line, or
"--config FILE".`

// A target is the server that a command line names: one of url, command and config.
type target struct {
	url     string
	command []string
	config  string

	header  http.Header // for a url
	env     []string    // for a command
	verbose bool

	headerFlags, envFlags []string
}

// addFlags gives cmd --config, --header, --env and --verbose.
func (t *target) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&t.config, "config", "", "use the servers of a config `FILE` as the TARGET")
	flags.StringArrayVarP(&t.headerFlags, "header", "H", nil, "send a `'Name: value'` header to a URL (repeatable)")
	flags.StringArrayVarP(&t.envFlags, "env", "e", nil, "give a command the variable `NAME[=value]` (repeatable)")
	flags.BoolVarP(&t.verbose, "verbose", "v", false, "show every message, with secrets masked")
}

// parse takes the TARGET off the end of a command's arguments, and returns the rest.
func (t *target) parse(cmd *cobra.Command, args []string) (rest []string, err error) {
	switch dash := cmd.ArgsLenAtDash(); {
	case dash >= 0 && t.config != "":
		return nil, usagef("give either --config or a command as the TARGET, not both")
	case dash == len(args):
		return nil, usagef(`a command must follow "--"`)
	case dash >= 0:
		rest, t.command = args[:dash], args[dash:]
	case t.config != "":
		rest = args
	case len(args) == 0:
		return nil, advise(usagef("the TARGET is missing"), targetHelp)
	default:
		rest, t.url = args[:len(args)-1], args[len(args)-1]
		if err := checkURL(t.url); err != nil {
			return nil, adviseOnTarget(err, args)
		}
	}
	if err := t.parseHeaders(); err != nil {
		return nil, err
	}
	return rest, t.parseEnv()
}

func checkURL(text string) error {
	if u, err := url.Parse(text); err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" {
		return nil
	}
	err := usagef("the last argument, %q, is not a TARGET", text)
	if u, parseErr := url.Parse("http://" + text); parseErr == nil && !strings.Contains(text, "://") && (u.Port() != "" || u.Path == "/mcp") {
		return advise(err, "A URL begins with http:// or https://, as in %s.", u)
	}
	return advise(err, targetHelp)
}

// adviseOnTarget says how to write a TARGET that is among args, but not in its form or place.
func adviseOnTarget(err error, args []string) error {
	last := args[len(args)-1]
	info, statErr := os.Stat(last)
	switch extension := strings.ToLower(filepath.Ext(last)); {
	case slices.ContainsFunc(args[:len(args)-1], func(arg string) bool { return checkURL(arg) == nil }):
		return advise(err, "Put the URL last.")
	case statErr == nil && !info.IsDir() && slices.Contains([]string{".json", ".jsonc", ".toml"}, extension):
		return advise(err, "For a config file, write --config %s.", shellWord(last))
	}
	return err
}

func (t *target) parseHeaders() error {
	if len(t.headerFlags) > 0 && t.url == "" {
		return usagef("--header needs a URL as the TARGET")
	}
	t.header = http.Header{}
	for i, flag := range t.headerFlags {
		name, value, found := strings.Cut(flag, ":")
		if value = strings.TrimSpace(value); !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return usagef("--header number %d is not of the form 'Name: value'", i+1) // it may hold a secret
		}
		t.header.Add(name, value)
	}
	return nil
}

func (t *target) parseEnv() error {
	if len(t.envFlags) > 0 && t.command == nil {
		return usagef("--env needs a command as the TARGET")
	}
	for _, flag := range t.envFlags {
		if !strings.Contains(flag, "=") {
			value, set := os.LookupEnv(flag)
			if !set {
				return usagef("--env %s: there is no such variable", flag)
			}
			flag += "=" + value
		}
		t.env = append(t.env, flag)
	}
	return nil
}

// secrets returns the values of t's headers and variables, with and without a scheme such as Bearer.
func (t *target) secrets() []string {
	var secrets []string
	for _, values := range t.header {
		for _, value := range values {
			_, credential, _ := strings.Cut(value, " ")
			secrets = append(secrets, value, credential)
		}
	}
	for _, variable := range t.env {
		_, value, _ := strings.Cut(variable, "=")
		secrets = append(secrets, value)
	}
	return secrets
}

// String returns t for use in advice: as it was typed where that can hold no secret.
func (t *target) String() string {
	switch u, _ := url.Parse(t.url); {
	case t.config != "":
		return "--config " + shellWord(t.config)
	case t.url != "" && u.User == nil && u.RawQuery == "":
		return shellWord(t.url)
	}
	return "TARGET"
}

// shellWord quotes text, which may be a server's, for a command that the user may paste.
func shellWord(text string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:@=,+%"
	if text != "" && strings.Trim(text, plain) == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
