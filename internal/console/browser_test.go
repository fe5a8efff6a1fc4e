package console_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/mayfly/mayfly/internal/testkit"
)

// A tab drives one page, and fails its test if the page throws or breaks its own policy.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func startChromium(t *testing.T) context.Context {
	options := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(testkit.Program(t, "chromium")), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), // it stays on loopback
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("disable-lcd-text", true),
	})
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	ctx, closeBrowser := chromedp.NewContext(ctx)
	t.Cleanup(closeBrowser)
	if err := chromedp.Do(ctx); err != nil {
		t.Fatal(err)
	}
	return ctx
}

func open(browser context.Context, t *testing.T, url string) tab {
	ctx, closeTab := chromedp.NewContext(browser)
	messages := chromedp.Console(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			if !strings.Contains(m.Text, "status of 401") {
				t.Errorf("the page logged: %s", m)
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		watching.Wait()
	})
	b := tab{t, ctx}
	b.do(chromedp.EmulateViewport(1280, 800), chromedp.Navigate(url))
	return b
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, testkit.Patience)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.t.Fatalf("%v; the page says:\n%.2000s", err, b.eval("document.body.innerText"))
	}
}

func (b tab) eval(expression string) string {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	if err != nil {
		b.t.Fatalf("%s: %v", expression, err)
	}
	return value
}

// until waits for an expression to have a value that holds want.
func (b tab) until(expression, want string) {
	b.t.Helper()
	for deadline := time.Now().Add(testkit.Patience); !strings.Contains(b.eval(expression), want); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("%s never held %q; it is %.2000q", expression, want, b.eval(expression))
		}
	}
}

// sees waits for an element to be visible and to hold some text.
func (b tab) sees(selector, text string) {
	b.t.Helper()
	b.until(fmt.Sprintf("(e => e?.checkVisibility() ? e.innerText + '\\0' : '')(document.querySelector(%q))", selector), text)
}

func (b tab) click(selector string) {
	b.t.Helper()
	b.sees(selector, "\x00")
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

func (b tab) write(selector, text string) {
	b.t.Helper()
	b.do(chromedp.SendKeys(chromedp.CSS(selector), text))
}

func (b tab) choose(item string) {
	b.t.Helper()
	b.click("nav [data-view=catalogue]")
	b.click(fmt.Sprintf(".item[value=%q]", item))
}

// shoot saves the page in light and dark, if MAYFLY_SCREENSHOTS names a folder.
func (b tab) shoot(name string) {
	b.t.Helper()
	backgrounds := map[string]bool{}
	for _, scheme := range []string{"dark", "light"} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		})
		backgrounds[b.eval("getComputedStyle(document.body).backgroundColor")] = true
		if dir := os.Getenv("MAYFLY_SCREENSHOTS"); dir != "" && err == nil {
			var png []byte
			if png, err = chromedp.Run(b.ctx, chromedp.CaptureScreenshot()); err == nil {
				err = os.WriteFile(filepath.Join(dir, name+"-"+scheme+".png"), png, 0o644)
			}
		}
		if err != nil {
			b.t.Fatal(err)
		}
	}
	if len(backgrounds) != 2 || b.eval("document.documentElement.scrollWidth > innerWidth") != "false" {
		b.t.Errorf("%s ignores the colour scheme, or is wider than its window", name)
	}
}
