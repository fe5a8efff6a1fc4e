package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mayfly/mayfly/server"
	"github.com/mayfly/mayfly/tasks"
)

type person struct {
	Name string `json:"name"`
}

type computation struct {
	Seconds float64 `json:"seconds" minimum:"0" maximum:"3600"`
	Label   string  `json:"label,omitzero"`
}

type deletion struct {
	Filename string `json:"filename"`
}

type consent struct {
	Confirm bool   `json:"confirm"`
	Name    string `json:"name,omitzero"`
}

func addTasks(s *server.Server, m *tasks.Manager) {
	required := &tasks.DetachOptions{Required: true}

	server.Tool(s, "greet", "Greets at once.", func(_ context.Context, in person) (string, error) {
		return "Hello, " + in.Name + "!", nil
	})
	server.Tool(s, "slow_compute", "Takes as long as it is told to.", func(ctx context.Context, in computation) (string, error) {
		if err := m.Detach(ctx, &tasks.DetachOptions{Restartable: true}); err != nil {
			return "", err
		}
		return "Computed " + in.Label, sleep(ctx, time.Duration(in.Seconds*float64(time.Second)))
	})
	server.Tool(s, "failing_job", "Ends in a tool error.", func(ctx context.Context, _ none) (string, error) {
		if err := m.Detach(ctx, required); err != nil {
			return "", err
		}
		return "", errors.Join(sleep(ctx, time.Second), errors.New("the job failed, as it always does"))
	})
	server.Tool(s, "protocol_error_job", "Ends in a panic.", func(ctx context.Context, _ none) (string, error) {
		if err := m.Detach(ctx, nil); err != nil {
			return "", err
		}
		panic("the job panicked, as it always does")
	})
	server.Tool(s, "confirm_delete", "Asks one question as a task. Deletes nothing.", func(ctx context.Context, in deletion) (string, error) {
		if err := m.Detach(ctx, nil); err != nil {
			return "", err
		}
		answer, err := server.Ask[consent](ctx, "confirm", "Delete "+in.Filename+"?")
		return fmt.Sprintf("Confirmed: %t", answer.Confirm), err
	})
	server.Tool(s, "multi_input", "Asks two questions at once as a task.", func(ctx context.Context, _ none) (string, error) {
		if err := m.Detach(ctx, nil); err != nil {
			return "", err
		}
		first, firstErr := server.Ask[consent](ctx, "first", "Does the first person agree?")
		second, secondErr := server.Ask[consent](ctx, "second", "Does the second person agree?")
		return fmt.Sprintf("%s: %t, %s: %t", first.Name, first.Confirm, second.Name, second.Confirm), errors.Join(firstErr, secondErr)
	})
	server.Tool(s, "test_tool_with_task", "Asks for a name, then becomes a task.", func(ctx context.Context, in none) (string, error) {
		greeting, err := hello(ctx, in)
		if err != nil {
			return "", err
		}
		return greeting, m.Detach(ctx, required)
	})
}
