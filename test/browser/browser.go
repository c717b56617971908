// Package browser drives a page in headless Chromium, for tests.
package browser

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// patience only bounds a failing test.
const patience = 40 * time.Second

// Page is one tab.
type Page struct {
	t   testing.TB
	ctx context.Context
}

// Start runs Chromium until the test ends, or skips the test. An exception on the page fails it.
func Start(t testing.TB) *Page {
	t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("chromium is not on PATH: install it to test the dashboard's page")
	}
	options := append(
		slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
		chromedp.ExecPath(path),
		chromedp.DisableGPU,
		chromedp.WindowSize(1400, 900),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-background-networking", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-sync", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-proxy-server", true),
	)
	ctx, stopBrowser := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	var listening sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		stopBrowser()
		listening.Wait()
	})
	require.NoError(t, chromedp.Do(ctx, chromedp.EmulateViewport(1400, 860)))
	messages := chromedp.Console(ctx)
	listening.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			assert.False(t, message.IsException(), "on the page: %s", message.Text)
		}
	})
	return &Page{t: t, ctx: ctx}
}

// Do runs actions that must succeed.
func (p *Page) Do(actions ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	Run(p, chromedp.Steps(actions...))
}

// Run returns the result of an action that must succeed.
func Run[T any](p *Page, action chromedp.Action[T]) T {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	require.NoError(p.t, err)
	return value
}

// Eval returns the value of an expression, or of the promise that it gives.
func Eval[T any](p *Page, expression string) T {
	p.t.Helper()
	return Run(p, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
}

// Open loads a URL anew, even if only its fragment differs.
func (p *Page) Open(url string) {
	p.t.Helper()
	p.Do(chromedp.Navigate("about:blank"), chromedp.Navigate(url))
}

// Click clicks the first match with the mouse, once there is one.
func (p *Page) Click(selector string) {
	p.t.Helper()
	p.Do(chromedp.Click(chromedp.CSS(selector)))
}

// Type replaces the text of an input, key by key.
func (p *Page) Type(selector, text string) {
	p.t.Helper()
	Eval[bool](
		p,
		fmt.Sprintf(
			`(input => { input.value = ""; input.focus(); return input.dispatchEvent(new Event("input")) })(document.querySelector(%q))`,
			selector,
		),
	)
	p.Do(chromedp.KeyEvent(text))
}

// Await waits until the text of the matches that are on show has all of words.
func (p *Page) Await(selector string, words ...string) {
	p.t.Helper()
	await(p, visible(selector)+`.map(node => node.textContent).join("\n")`, func(c *assert.CollectT, text string) {
		for _, word := range words {
			assert.Contains(c, text, word, selector)
		}
	})
}

// AwaitCount waits until exactly n matches are on show.
func (p *Page) AwaitCount(selector string, n int) {
	p.t.Helper()
	await(p, visible(selector)+".length", func(c *assert.CollectT, got int) { assert.Equal(c, n, got, selector) })
}

func visible(selector string) string {
	return "[...document.querySelectorAll(" + strconv.Quote(selector) + ")].filter(node => node.checkVisibility())"
}

func await[T any](p *Page, expression string, check func(*assert.CollectT, T)) {
	p.t.Helper()
	require.EventuallyWithT(p.t, func(c *assert.CollectT) {
		value, err := chromedp.Run(p.ctx, chromedp.Evaluate[T](expression))
		require.NoError(c, err)
		check(c, value)
	}, patience, 50*time.Millisecond)
}

// Photograph writes NAME.png into the folder $SPOKELET_SCREENSHOTS, if that is set.
func (p *Page) Photograph(name string) {
	p.t.Helper()
	if dir := os.Getenv("SPOKELET_SCREENSHOTS"); dir != "" {
		require.NoError(p.t, os.WriteFile(filepath.Join(dir, name+".png"), Run(p, chromedp.CaptureScreenshot()), 0o600))
	}
}

// Dark has the page follow a dark system theme.
func (p *Page) Dark() {
	p.t.Helper()
	_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: "dark"}},
	})
	require.NoError(p.t, err)
}
