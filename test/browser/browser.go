//go:build browser

// Package browser drives a headless Chromium, for the tests of the dashboard. They need the build tag
// browser, which make test-browser sets.
package browser

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/performance"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// patience is generous because the machine may be busy.
const patience = time.Minute

var screenshots = flag.String("screenshots", "", "a folder in which to save pictures of the views")

// Tab is the one tab of a browser. Its methods fail the test on an error.
type Tab struct {
	t   *testing.T
	ctx context.Context
}

func findChromium() (string, error) {
	names := []string{"chromium", "chromium-browser", "google-chrome"}
	if chosen := os.Getenv("SLUICE_CHROMIUM"); chosen != "" {
		names = []string{chosen}
	}
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("found no %s: install Chromium (on Debian, apt-get install chromium), or set SLUICE_CHROMIUM to its path", strings.Join(names, " or "))
}

// Open starts a browser that can reach only 127.0.0.1. The test fails if a page throws an exception or
// breaks its Content-Security-Policy.
func Open(t *testing.T) *Tab {
	t.Helper()
	tab := &Tab{t: t}
	path, err := findChromium()
	tab.must(err)
	ctx, stop := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.StartTimeout(patience), chromedp.DisableGPU, chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	t.Cleanup(stop)
	tab.ctx, stop = chromedp.NewContext(ctx)
	t.Cleanup(stop)
	tab.must(chromedp.Do(tab.ctx)) // The browser lives as long as the context of its first call.
	tab.Resize(1280, 900)
	tab.call("Emulation.setFocusEmulationEnabled", map[string]bool{"enabled": true})

	listening, stopListening := context.WithCancel(tab.ctx)
	messages, done := chromedp.Console(listening), make(chan struct{})
	go func() {
		defer close(done)
		for message := range messages {
			// A refused request is logged too, and is no fault of the page.
			if message.IsException() || message.Type == chromedp.ConsoleError && message.Source != "network" {
				t.Errorf("%s:%d: %s", message.URL, message.Line+1, message)
			}
		}
	}()
	t.Cleanup(func() {
		stopListening()
		<-done
	})
	return tab
}

func (tab *Tab) must(err error) {
	tab.t.Helper()
	if err != nil {
		tab.t.Fatal(err)
	}
}

func run[T any](tab *Tab, action chromedp.Action[T]) T {
	tab.t.Helper()
	ctx, cancel := context.WithTimeout(tab.ctx, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	tab.must(err)
	return result
}

func (tab *Tab) call(method string, params any) {
	tab.t.Helper()
	run(tab, chromedp.Func(func(ctx context.Context, target *chromedp.Target) error { return target.Call(ctx, method, params, nil) }))
}

// Eval returns the value of a JavaScript expression, or of the promise that it makes.
func Eval[T any](tab *Tab, expression string) T {
	tab.t.Helper()
	return run(tab, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
}

// Visit loads an address. One that begins with / is on the server of the page that is open.
func (tab *Tab) Visit(address string) {
	tab.t.Helper()
	if strings.HasPrefix(address, "/") {
		address = Eval[string](tab, "location.origin") + address
	}
	run(tab, chromedp.Navigate(address))
}

// Resize sets the size of the window.
func (tab *Tab) Resize(width, height int64) {
	tab.t.Helper()
	run(tab, chromedp.EmulateViewport(width, height))
}

// Prefer sets the system's colour scheme to light or dark.
func (tab *Tab) Prefer(scheme string) {
	tab.t.Helper()
	tab.call("Emulation.setEmulatedMedia", map[string][]map[string]string{"features": {{"name": "prefers-color-scheme", "value": scheme}}})
}

// Press types keys. The package kb names those that are no letters.
func (tab *Tab) Press(keys string) {
	tab.t.Helper()
	// chromedp.KeyEvent types a letter even when the page has taken its key as a shortcut, unlike a keyboard.
	for _, letter := range keys {
		key := kb.Keys[letter]
		for _, event := range []string{"keyDown", "keyUp"} {
			tab.call("Input.dispatchKeyEvent", map[string]any{"type": event, "key": key.Key, "code": key.Code, "text": key.Text, "windowsVirtualKeyCode": key.Windows})
		}
	}
}

// Click waits for an element that matches a selector and contains a text, and clicks it.
func (tab *Tab) Click(selector, text string) {
	tab.t.Helper()
	tab.Until(fmt.Sprintf("%s.filter(e => e.textContent.includes(%s)).slice(0, 1).map(e => e.click()).length > 0", visible(selector), quote(text)))
}

// Until waits until a JavaScript expression is true.
func (tab *Tab) Until(expression string) {
	tab.t.Helper()
	tab.wait(func() (bool, string) { return Eval[bool](tab, expression), expression })
}

// Want waits for an element that matches a selector and shows all the texts.
func (tab *Tab) Want(selector string, texts ...string) {
	tab.t.Helper()
	tab.wait(func() (bool, string) {
		shown := tab.Texts(selector)
		return slices.ContainsFunc(shown, func(has string) bool {
			return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(has, text) })
		}), fmt.Sprintf("%s to show %q, among %q", selector, texts, shown)
	})
}

// WantOnly waits until the elements that match a selector show exactly these texts, in this order.
func (tab *Tab) WantOnly(selector string, texts ...string) {
	tab.t.Helper()
	tab.wait(func() (bool, string) {
		shown := tab.Texts(selector)
		return slices.Equal(shown, texts), fmt.Sprintf("%s to be %q, not %q", selector, texts, shown)
	})
}

// Markup is text that becomes an image if a page takes it for HTML.
const Markup = `'><img src=x onerror=alert(1)>`

// WantAsText is Want for an element that also shows Markup, and fails if that has become an element anywhere.
func (tab *Tab) WantAsText(selector string, texts ...string) {
	tab.t.Helper()
	tab.Want(selector, append(texts, Markup)...)
	if Eval[bool](tab, "!!document.querySelector('main img')") {
		tab.t.Errorf("the markup became an element beside %s", selector)
	}
}

// Texts returns what the elements that match a selector show, with single spaces.
func (tab *Tab) Texts(selector string) []string {
	tab.t.Helper()
	return Eval[[]string](tab, visible(selector)+`.map(e => e.innerText.replace(/\s+/g, ' ').trim())`)
}

func (tab *Tab) wait(check func() (met bool, what string)) {
	tab.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(150 * time.Millisecond) {
		met, what := check()
		if met {
			return
		}
		if time.Now().After(deadline) {
			tab.Photograph("failed-" + tab.t.Name())
			tab.t.Fatalf("waited for %s\nThe page shows: %s", what, tab.Texts("body"))
		}
	}
}

// FrameCost runs a statement in each of so many frames, and returns the mean CPU time of the page's main
// thread for one: script, layout and paint. Unlike the clock, that does not count a busy machine's other work.
func (tab *Tab) FrameCost(frames int, statement string) time.Duration {
	tab.t.Helper()
	tab.call("Performance.enable", nil)
	spent := func() time.Duration {
		reply, err := chromedp.Call(tab.ctx, performance.GetMetrics, cdp.Empty{})
		tab.must(err)
		i := slices.IndexFunc(reply.Metrics, func(metric *performance.Metric) bool { return metric.Name == "ThreadTime" })
		return time.Duration(reply.Metrics[i].Value * float64(time.Second))
	}
	before := spent()
	Eval[bool](tab, fmt.Sprintf("(async () => { for (let i = 0; i < %d; i++) { %s; await new Promise(requestAnimationFrame); } return true; })()", frames, statement))
	return ((spent() - before) / time.Duration(frames)).Round(100 * time.Microsecond)
}

// Photograph saves the window in light and in dark, if the flag -screenshots is set.
func (tab *Tab) Photograph(name string) {
	tab.t.Helper()
	if *screenshots == "" {
		return
	}
	tab.must(os.MkdirAll(*screenshots, 0o755))
	for _, scheme := range []string{"dark", "light"} {
		tab.Prefer(scheme)
		tab.must(os.WriteFile(filepath.Join(*screenshots, name+"-"+scheme+".png"), run(tab, chromedp.CaptureScreenshot()), 0o644))
	}
}

func visible(selector string) string {
	return fmt.Sprintf("[...document.querySelectorAll(%s)].filter(e => e.checkVisibility())", quote(selector))
}

func quote(text string) []byte {
	quoted, _ := json.Marshal(text) // A string always encodes.
	return quoted
}
