package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/mayfly/mayfly/internal/config"
	"github.com/mayfly/mayfly/internal/redact"
	"github.com/mayfly/mayfly/internal/schema"
	"github.com/mayfly/mayfly/mcp"
)

// answers holds what the command line says to a server's questions.
type answers struct {
	flags           []string
	accept, decline bool
	unused          []setting
}

func (s *answers) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringArrayVarP(&s.flags, "answer", "a", nil, "answer the next form that has the field, as `key=value` or JSON (repeatable)")
	cmd.Flags().BoolVar(&s.accept, "accept", false, "accept every question that needs no further values")
	cmd.Flags().BoolVar(&s.decline, "decline", false, "decline every question that --answer does not answer")
	cmd.MarkFlagsMutuallyExclusive("accept", "decline")
}

func (s *answers) parse(stdin io.Reader) (err error) {
	if s.unused, err = parseSettings(s.flags, stdin); err != nil {
		return fmt.Errorf("--answer: %w", err)
	}
	return nil
}

// take returns the values for a form. Each is used once, so that a yes to one
// question is not a yes to the next.
func (s *answers) take(form shape) (mcp.Object, error) {
	var taken []setting
	s.unused = slices.DeleteFunc(s.unused, func(next setting) bool {
		f, named := form.field(next.key)
		again := slices.ContainsFunc(taken, func(t setting) bool { return t.key == next.key })
		if !named || again && (!f.allows("array") || next.json != nil) {
			return false
		}
		taken = append(taken, next)
		return true
	})
	// Or the form would go with that field's default, in place of what was meant.
	var unanswered []string
	for _, f := range form.fields() {
		if !slices.ContainsFunc(taken, func(t setting) bool { return t.key == f.name }) {
			unanswered = append(unanswered, f.name)
		}
	}
	others := slices.DeleteFunc(slices.Clone(s.unused), func(next setting) bool {
		_, named := form.field(next.key)
		return named
	})
	if err := checkSlips(others, unanswered); err != nil {
		return nil, err
	}
	return form.build(taken)
}

func (v *visit) showUnusedAnswers() {
	for _, s := range v.answers.unused {
		v.stderr.linef("--answer %s was not used: no form asked for it.", oneLine(s.key))
	}
}

var errUnanswered = errors.New("the server needs an answer, and there is no terminal to ask on")

func (v *visit) canAsk() bool { return v.stderr.redraws() && term.IsTerminal(int(v.stdin.Fd())) }

func (v *visit) askForm(ctx context.Context, q mcp.ElicitParams) (mcp.ElicitResult, error) {
	v.meter.stop()
	form := shapeOf(q.Schema)
	values, err := v.answers.take(form)
	if err != nil {
		return mcp.ElicitResult{}, usagef("--answer: %w", err)
	}
	missing := form.missingFrom(values)
	switch {
	case missing == nil && (values != nil || v.answers.accept):
		for _, m := range values {
			if err := checkField(q.Schema, m.Name, m.Value); err != nil {
				return mcp.ElicitResult{}, usagef("--answer: %w", err)
			}
		}
		return mcp.ElicitResult{Action: mcp.ElicitAccept, Content: values.Raw()}, nil
	case v.answers.decline && values == nil:
		return mcp.ElicitResult{Action: mcp.ElicitDecline}, nil
	}
	v.showQuestion(q.Message)
	if v.canAsk() {
		return v.runForm(ctx, q.Schema, values)
	}
	v.stderr.wholeTable(fieldRows(form, "", 0))
	flags := "--accept"
	if missing != nil {
		flags = ""
		for _, name := range missing {
			flags += " --answer " + shellWord(name+"=VALUE")
		}
	} else if len(form.fields()) > 0 {
		flags += " or --answer key=value"
	}
	return mcp.ElicitResult{}, advise(errUnanswered, "Add %s, or --decline.", strings.TrimSpace(flags))
}

// checkField validates one value against its field of a form.
func checkField(form mcp.Raw, name string, value mcp.Raw) error {
	rules, _ := mcp.ParseObject(form)
	compiled, err := schema.Compile(rules.Without("required").Raw())
	if err != nil {
		return nil // a form that we cannot read is the server's to check
	}
	return compiled.Validate(mcp.Object{{Name: name, Value: value}}.Raw())
}

// askURL never opens the page: the user does, having seen where it is.
func (v *visit) askURL(ctx context.Context, q mcp.ElicitParams) (mcp.ElicitAction, error) {
	v.meter.stop()
	if v.answers.decline {
		return mcp.ElicitDecline, nil
	}
	v.showQuestion(q.Message)
	page, _ := url.Parse(q.URL) // the client has checked it
	v.stderr.linef("Open this page, on %s:\n  %s", v.stderr.paint(bold, page.Hostname()), q.URL)
	if host := strings.ToLower(page.Hostname()); strings.Contains(host, "xn--") || strings.ContainsFunc(host, func(r rune) bool { return r > '~' }) {
		v.stderr.linef("%s", v.stderr.paint(red, "That host's name has unusual characters, and may be imitating another."))
	}
	switch {
	case v.answers.accept:
		return mcp.ElicitAccept, nil
	case v.canAsk():
		return v.runConsent(ctx)
	}
	return "", advise(errUnanswered, "Add --accept if you will open the page, or --decline.")
}

func (v *visit) showQuestion(message string) {
	v.stderr.linef("%s %s", v.stderr.paint(bold, oneLine(v.asker())+" asks:"), message)
}

// asker names the server by what the user typed, not by what it says of itself.
func (v *visit) asker() string {
	switch page, _ := url.Parse(v.target.url); {
	case page.Host != "":
		return page.Host
	case v.target.command != nil: // the program alone is often just npx
		var masker redact.Masker
		masker.SetSecrets(config.SecretsOf(config.Server{Args: v.target.command[1:]})...)
		return masker.Mask(strings.Join(v.target.command, " "))
	case v.subject != "":
		return "The server behind " + v.subject
	}
	return "The task's server"
}
