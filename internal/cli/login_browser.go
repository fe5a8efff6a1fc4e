package cli

import (
	"bufio"
	"context"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"strings"
)

// A browser gets the user to a sign-in page.
type browser struct {
	*app
	off bool
}

func (b *browser) open(ctx context.Context, pageURL string) error {
	page, err := url.Parse(pageURL)
	if err != nil {
		return err
	}
	b.stderr.linef("Sign in on this page, at %s:\n  %s", b.stderr.paint(bold, page.Hostname()), pageURL)
	if opener := browserCommand(); !b.off && len(opener) > 0 {
		cmd := exec.Command(opener[0], append(opener[1:], pageURL)...) // it may be the browser itself, and outlive us
		if cmd.Start() == nil {
			go func() {
				if cmd.Wait() != nil {
					b.takePasted(ctx, page)
				}
			}()
			return nil
		}
	}
	go b.takePasted(ctx, page)
	return nil
}

// browserCommand returns the program that opens the URL given as its last argument, if there is one.
func browserCommand() []string {
	switch chosen := os.Getenv("BROWSER"); {
	case chosen != "":
		if _, err := exec.LookPath(chosen); err == nil { // its path may have spaces
			return []string{chosen}
		}
		return strings.Fields(chosen)
	case runtime.GOOS == "windows":
		return []string{"rundll32", "url.dll,FileProtocolHandler"}
	case runtime.GOOS == "darwin" && os.Getenv("SSH_CONNECTION") == "":
		return []string{"open"}
	case os.Getenv("DISPLAY") != "" || os.Getenv("WAYLAND_DISPLAY") != "":
		return []string{"xdg-open"}
	}
	return nil
}

// takePasted completes a sign-in whose browser is on another machine, and so
// cannot reach the redirect URL, by making that last request for it.
func (b *browser) takePasted(ctx context.Context, page *url.URL) {
	redirect := page.Query().Get("redirect_uri")
	b.stderr.linef("If your browser is on another machine, it will end on a page that does not load. Paste that page's address here.")
	for lines := bufio.NewScanner(b.stdin); lines.Scan(); {
		pasted := strings.TrimSpace(lines.Text())
		if !strings.HasPrefix(pasted, redirect+"?") && !strings.HasPrefix(pasted, redirect+"/?") || !deliver(ctx, pasted) {
			b.stderr.linef("That is not this sign-in's address, which begins with %s.", redirect)
		}
	}
}

func deliver(ctx context.Context, address string) bool {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return false
	}
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return false
	}
	resp.Body.Close()
	return resp.StatusCode == http.StatusOK
}
