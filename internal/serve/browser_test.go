package serve

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/cairn/cairn/internal/jsonx"
	"github.com/cairn/cairn/internal/test/testenv"
)

var screenshots = flag.String("screenshots", "", "a folder for a picture of each view, light and dark")

// browser is one tab of headless Chromium. It is used as a person would: by what is on screen.
type browser struct {
	t    *testing.T
	ctx  context.Context
	base string
}

// chromium is started once, since that is the slow part. Each test has a window and storage of its own.
var (
	stopChromium = func() {}
	chromium     = sync.OnceValues(func() (context.Context, error) {
		path, err := exec.LookPath("chromium")
		if err != nil {
			return nil, err
		}
		ctx, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
			chromedp.ExecPath(path), chromedp.DisableGPU,
			chromedp.Flag("no-sandbox", os.Geteuid() == 0), // Chromium does not start as root otherwise
			chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-sync", true),
			chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), // the page must need no network
		)...)
		ctx, stopTab := chromedp.NewContext(ctx)
		stopChromium = func() {
			stopTab()
			stop()
		}
		return ctx, chromedp.Do(ctx)
	})
)

func TestMain(m *testing.M) {
	m.Run()
	stopChromium()
}

func (r *rig) browse() *browser {
	r.t.Helper()
	ctx, err := chromium()
	if errors.Is(err, exec.ErrNotFound) {
		testenv.Missing(r.t, "chromium")
	} else if err != nil {
		r.t.Fatal(err)
	}
	ctx, cancelTab := chromedp.NewContext(ctx, chromedp.WithNewBrowserContext(), chromedp.WithNewWindow(true))
	b := &browser{r.t, ctx, r.server.URL()}
	watched := make(chan struct{})
	console := chromedp.Console(ctx)
	go func() {
		defer close(watched)
		for message, err := range console {
			// The browser logs each 4xx and 5xx, which the page is there to handle.
			failed := message.Type == chromedp.ConsoleException || message.Type == chromedp.ConsoleError
			if err == nil && failed && !strings.HasPrefix(message.Text, "Failed to load resource") {
				r.t.Errorf("in the browser: %s", message.Text)
			}
		}
	}()
	r.t.Cleanup(func() {
		cancelTab()
		<-watched
	})
	b.do(chromedp.EmulateViewport(1240, 740), chromedp.Navigate(b.base))
	return b
}

// browseAs is browse for an operator who has given a name before.
func (r *rig) browseAs(name string) *browser {
	r.t.Helper()
	b := r.browse()
	evaluate[chromedp.Void](b, `localStorage.setItem("name", %s)`, name)
	return b
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// evaluate runs JavaScript, in which each %s is the next argument as JSON.
func evaluate[T any](b *browser, script string, args ...any) T {
	b.t.Helper()
	for i, arg := range args {
		args[i] = jsonx.Must(arg)
	}
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](fmt.Sprintf(script, args...), chromedp.EvalAwaitPromise))
	if err != nil {
		b.t.Fatal(err)
	}
	return value
}

// front is what the reader can use: the open dialog, or else the page.
const front = `(document.querySelector("dialog[open]") ?? document.body)`

func (b *browser) text() string { return evaluate[string](b, front+`.innerText.replace(/\s+/g, " ")`) }

func (b *browser) until(what string, holds func() bool) {
	b.t.Helper()
	for deadline := time.Now().Add(testenv.Patience); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("gave up waiting for %s; the page says:\n%s", what, b.text())
		}
	}
}

func (b *browser) sees(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.until(text, func() bool { return strings.Contains(b.text(), text) })
	}
}

func (b *browser) lacks(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.until("the end of "+text, func() bool { return !strings.Contains(b.text(), text) })
	}
}

// focus moves to the control whose text starts with the words of label, in the row that holds a text.
func (b *browser) focus(row, label string) {
	b.t.Helper()
	const script = `((row, label) => {
		const inRow = (e) => !row || e.closest("[data-row]")?.innerText.includes(row);
		const begins = (text) => text.startsWith(label) && !/^[a-z]/.test(text.slice(label.length));
		const found = [...` + front + `.querySelectorAll("a, button:enabled, summary, label, [role=button]")].find((e) => begins(e.innerText ?? e.firstElementChild.nextElementSibling.textContent) && inRow(e));
		(found?.control ?? found)?.focus();
		return Boolean(found);
	})(%s, %s)`
	b.until("the control "+label, func() bool { return evaluate[bool](b, script, row, label) })
}

func (b *browser) keys(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

func (b *browser) press(label string) {
	b.t.Helper()
	b.pressIn("", label)
}

func (b *browser) pressIn(row, label string) {
	b.t.Helper()
	b.focus(row, label)
	b.keys("\r")
}

func (b *browser) tick(label string) {
	b.t.Helper()
	b.focus("", label)
	b.keys(" ")
}

func (b *browser) fill(label, text string) {
	b.t.Helper()
	b.focus("", label)
	b.write(text)
}

// write pastes text over the focused field, and presses Enter for a final \r.
func (b *browser) write(text string) {
	b.t.Helper()
	evaluate[chromedp.Void](b, `document.activeElement.select()`)
	text, enter := strings.CutSuffix(text, "\r")
	must(chromedp.Call(b.ctx, input.InsertText, input.InsertTextParams{Text: text}))
	if enter {
		b.keys("\r")
	}
}

func (b *browser) open(hash string) {
	b.t.Helper()
	evaluate[chromedp.Void](b, `location.hash = %s`, hash)
}

// shoot saves what is on screen, if -screenshots names a folder.
func (b *browser) shoot(name string) {
	b.t.Helper()
	if *screenshots == "" {
		return
	}
	evaluate[chromedp.Void](b, `document.querySelector("#toast").replaceChildren()`)
	for _, theme := range []string{"dark", "light"} {
		features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}}
		must(chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}))
		picture := must(chromedp.Run(b.ctx, chromedp.FullScreenshot(100)))
		if err := os.WriteFile(filepath.Join(*screenshots, name+"-"+theme+".png"), picture, 0o644); err != nil {
			b.t.Fatal(err)
		}
	}
}
