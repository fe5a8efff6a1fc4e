package main

import (
	"os/exec"
	"testing"

	"github.com/mayfly/mayfly/internal/testkit"
)

func TestItGreetsThroughTheHelloServer(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), testkit.Build(t, "./examples/client"), testkit.Build(t, "./examples/hello")).CombinedOutput()
	if want := "greet: Say hello.\nHello, Ada!\n"; err != nil || string(out) != want {
		t.Errorf("got %q, %v; want %q", out, err, want)
	}
}
