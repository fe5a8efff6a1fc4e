package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/server"
)

func askName(ctx context.Context, key, message string) (string, error) {
	answer, err := server.Ask[struct {
		Name string `json:"name"`
	}](ctx, key, message)
	return answer.Name, err
}

func sample(ctx context.Context, key, prompt string, maxTokens int64) (string, error) {
	reply, err := server.Sample(ctx, key, mcp.CreateMessageParams{ //nolint:staticcheck // the suite covers it
		Messages:  []mcp.SamplingMessage{{Role: mcp.RoleUser, Content: mcp.Blocks{mcp.Text(prompt)}}},
		MaxTokens: maxTokens,
	})
	return (&mcp.CallToolResult{Content: reply.Content}).Text(), err
}

func roots(ctx context.Context) (string, error) {
	list, err := server.Roots(ctx, "client_roots") //nolint:staticcheck // the suite covers it
	text := "Roots:"
	for _, root := range list {
		text += " " + root.URI
	}
	return text, err
}

func hello(ctx context.Context, _ none) (string, error) {
	name, err := askName(ctx, "user_name", "What is your name?")
	return "Hello, " + name + "!", err
}

func capital(ctx context.Context, _ none) (string, error) {
	return sample(ctx, "capital_question", "What is the capital of France?", 100)
}

// confirm can say "state-ok" only if the value of its step came back in the state.
func confirm(ctx context.Context, _ none) (string, error) {
	mark, err := server.Once(ctx, "mark", func() (string, error) {
		if server.Request(ctx).RequestState != "" {
			return "state-lost", nil
		}
		return "state-ok", nil
	})
	if err != nil {
		return "", err
	}
	answer, err := server.Ask[struct {
		OK bool `json:"ok"`
	}](ctx, "confirm", "Please confirm")
	return fmt.Sprintf("%s: %t", mark, answer.OK), err
}

func addRounds(s *server.Server) {
	const prefix = "test_input_required_result_"
	server.Tool(s, prefix+"elicitation", "Asks for a name.", hello)
	server.Tool(s, "test_streaming_elicitation", "Asks for a name.", hello)
	server.Tool(s, prefix+"sampling", "Asks the client's model.", capital)
	server.Tool(s, "test_missing_capability", "Needs a client with sampling.", capital)
	server.Tool(s, prefix+"request_state", "Carries a value across rounds.", confirm)
	server.Tool(s, prefix+"tampered_state", "Carries a value across rounds.", confirm)
	server.Tool(s, prefix+"list_roots", "Asks for the client's roots.", func(ctx context.Context, _ none) (string, error) {
		return roots(ctx)
	})
	server.Tool(s, prefix+"multiple_inputs", "Asks three things at once.", func(ctx context.Context, _ none) (string, error) {
		name, nameErr := askName(ctx, "user_name", "What is your name?")
		greeting, greetingErr := sample(ctx, "greeting", "Generate a greeting", 50)
		folders, rootsErr := roots(ctx)
		return fmt.Sprintf("%s %s. %s", greeting, name, folders), errors.Join(nameErr, greetingErr, rootsErr)
	})
	server.Tool(s, prefix+"multi_round", "Asks two things in turn.", func(ctx context.Context, _ none) (string, error) {
		name, err := askName(ctx, "step1", "Step 1: What is your name?")
		if err != nil {
			return "", err
		}
		favourite, err := server.Ask[struct {
			Colour string `json:"color"`
		}](ctx, "step2", "Step 2: What is your favorite color?")
		return name + " likes " + favourite.Colour + ".", err
	})
	server.Tool(s, prefix+"capabilities", "Asks in whichever way the client can.", func(ctx context.Context, in none) (string, error) {
		if server.CanAsk(ctx) {
			return hello(ctx, in)
		}
		return capital(ctx, in)
	})
	server.Prompt(s, prefix+"prompt", "Asks for its context.", func(ctx context.Context, _ none) (string, error) {
		answer, err := server.Ask[struct {
			Context string `json:"context"`
		}](ctx, "user_context", "What context should the prompt use?")
		return "Use this context: " + answer.Context, err
	})
}
