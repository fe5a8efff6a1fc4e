package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"charm.land/huh/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

// An input is a form's field on the terminal. Its value is nil if it was left empty.
type input struct {
	huh.Field
	value func() mcp.Raw
}

// runForm puts a form to the user, filled in with given and with its defaults.
func (v *visit) runForm(ctx context.Context, form mcp.Raw, given mcp.Object) (mcp.ElicitResult, error) {
	fields := shapeOf(form).fields()
	inputs := make([]input, len(fields))
	var widgets []huh.Field
	for i, f := range fields {
		preset := given.Get(f.name)
		if preset == nil {
			preset = f.get("default")
		}
		inputs[i] = inputFor(f, preset, v.stderr.width(), func(value mcp.Raw) error { return checkField(form, f.name, value) })
		widgets = append(widgets, inputs[i].Field)
	}
	send := len(fields) > 0 // with nothing to fill in, a stray Enter must not agree
	err := v.run(ctx, append(widgets, huh.NewConfirm().Affirmative("Accept").Negative("Decline").Value(&send))...)
	if err != nil || !send {
		return mcp.ElicitResult{Action: mcp.ElicitDecline}, err
	}
	var values mcp.Object
	for i, f := range fields {
		values = values.With(f.name, inputs[i].value())
	}
	return mcp.ElicitResult{Action: mcp.ElicitAccept, Content: values.Raw()}, nil
}

func (v *visit) runConsent(ctx context.Context) (mcp.ElicitAction, error) {
	var done bool
	if err := v.run(ctx, huh.NewConfirm().Affirmative("Done").Negative("Decline").Value(&done)); err != nil || !done {
		return mcp.ElicitDecline, err
	}
	return mcp.ElicitAccept, nil
}

func (v *visit) run(ctx context.Context, widgets ...huh.Field) error {
	err := huh.NewForm(huh.NewGroup(widgets...)).WithInput(v.stdin).WithOutput(v.stderr.file).RunWithContext(ctx)
	if errors.Is(err, huh.ErrUserAborted) {
		v.interrupt() // the form had the terminal, so Ctrl-C raised no signal
	}
	return cmp.Or(ctx.Err(), err)
}

var errRequired = errors.New("this needs a value")

func inputFor(f field, preset mcp.Raw, width int, check func(mcp.Raw) error) input {
	title, about := harmless(oneLine(cmp.Or(f.text("title"), f.name))), harmless(f.text("description"))
	if !f.required {
		title += " (optional)"
	}
	verify := func(value mcp.Raw, err error) error {
		switch {
		case err == nil && value != nil:
			err = check(value)
		case err == nil && f.required:
			err = errRequired
		}
		if err != nil {
			return errors.New(harmless(err.Error()))
		}
		return nil
	}
	choices := f.choices()
	switch {
	case f.allows("array") && f.items().choices() != nil:
		// Left to itself, huh hides one choice for each line of the heading.
		heading := 1 + strings.Count(ansi.Wrap(strings.TrimSpace(title+"\n"+about), width-4, ""), "\n")
		widget := huh.NewMultiSelect[string]().Title(title).Description(about).Height(heading + len(f.items().choices()))
		return severalOf(f, widget, preset, verify)
	case choices == nil && f.allows("boolean") && (f.required || preset != nil):
		yes := preset.Kind() == 't'
		return input{huh.NewConfirm().Title(title).Description(about).Value(&yes), func() mcp.Raw {
			return map[bool]mcp.Raw{true: mcp.Raw("true"), false: mcp.Raw("false")}[yes]
		}}
	case choices == nil && f.allows("boolean"):
		choices = []choice{{mcp.Raw("true"), "Yes"}, {mcp.Raw("false"), "No"}}
	case choices == nil:
		return typedIn(f, huh.NewInput().Title(title).Description(strings.TrimSpace(about+" "+harmless(f.rules()))), preset, verify)
	}
	if !f.required && preset == nil {
		choices = slices.Insert(choices, 0, choice{title: "(no answer)"})
	}
	picked := string(preset)
	return input{huh.NewSelect[string]().Title(title).Description(about).Options(options(choices)...).Value(&picked), func() mcp.Raw {
		return append(mcp.Raw(nil), picked...)
	}}
}

// options have each choice's JSON as their value.
func options(choices []choice) []huh.Option[string] {
	all := make([]huh.Option[string], len(choices))
	for i, c := range choices {
		all[i] = huh.NewOption(harmless(oneLine(c.title)), string(c.value))
	}
	return all
}

func typedIn(f field, widget *huh.Input, preset mcp.Raw, verify func(mcp.Raw, error) error) input {
	text := harmless(display(preset))
	shown := text
	read := func(text string) (mcp.Raw, error) {
		switch {
		case text == shown: // exactly as the server gave it, or nothing
			return preset, nil
		case text == "" && !f.allows("string"):
			return nil, errRequired // leaving it out would bring the default back
		}
		return f.value(text)
	}
	return input{widget.Value(&text).Validate(func(text string) error { return verify(read(text)) }), func() mcp.Raw {
		value, _ := read(text) // it has been validated
		return value
	}}
}

func severalOf(f field, widget *huh.MultiSelect[string], preset mcp.Raw, verify func(mcp.Raw, error) error) input {
	var picked []string
	for _, value := range elements(preset) {
		picked = append(picked, string(value))
	}
	read := func(picked []string) mcp.Raw {
		if len(picked) == 0 && !f.required && preset == nil {
			return nil
		}
		values := make([]mcp.Raw, len(picked))
		for i := range picked {
			values[i] = mcp.Raw(picked[i])
		}
		return scan.Array(values)
	}
	widget.Options(options(f.items().choices())...).Value(&picked).Validate(func(picked []string) error { return verify(read(picked), nil) })
	return input{widget, func() mcp.Raw { return read(picked) }}
}
