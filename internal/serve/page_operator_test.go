package serve

import (
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/cairn/cairn/jobs"
)

func TestAChangedTokenKeepsATypedEditAndSigningOutForgetsIt(t *testing.T) {
	r := newRig(t, tokens)
	_, graph := newShop()
	r.work(graph)
	r.enqueue("order", "a", order{Address: badStreet})
	r.reaches("a", jobs.Dead)
	b := r.browse()
	b.fill("Your name", "ana")
	b.fill("Operator's token", tokens.OperatorToken+"\r")
	b.sees("1 dead")
	b.press("Dead letters")
	b.press("Replay…")
	b.sees("1 job will be replayed")
	b.press("Edit the state")
	b.fill("Set", `{"address": "2 Low Rd"}`)

	evaluate[chromedp.Void](b, `sessionStorage.setItem("token", "yesterday's")`)
	b.until("a refresh to be refused", func() bool {
		return evaluate[bool](b, `document.querySelector("main").innerText.includes("Your token no longer works")`)
	})
	b.press("Replay")
	b.sees("Enter the new token")
	b.shoot("token-changed")
	b.fill("Operator's token", tokens.ProducerToken+"\r")
	b.sees("That is the producers' token")
	b.fill("Operator's token", tokens.OperatorToken+"\r")
	r.reaches("a", jobs.Succeeded)

	b.press("Sign out")
	b.until("the page to load again", func() bool {
		signedOut, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool](`document.title.startsWith("Sign in") && !sessionStorage.getItem("token")`))
		return signedOut
	})
}

func TestQuestionsAndDoubtsWorkOnAPhone(t *testing.T) {
	r := newRig(t, Access{})
	_, graph := newShop()
	r.work(graph)
	r.enqueue("order", "order-2030-01-31-0000000000000001", order{Total: large + 1})
	r.enqueue("order", "order-2030-01-31-0000000000000002", order{Email: lostReply})
	r.restsWith(1)
	b := r.browseAs("ana")
	const width = 360
	b.do(chromedp.EmulateViewport(width, 700))
	onScreen := func(name string) {
		t.Helper()
		off := evaluate[[]string](b, `[...`+front+`.querySelectorAll("a, button, input, textarea, td, code")]
			.filter((e) => e.getBoundingClientRect().right > %s).map((e) => e.outerHTML)`, any(width))
		if b.shoot("phone-" + name); len(off) > 0 {
			t.Errorf("%s: off the screen are %q", name, off)
		}
	}
	b.press("Questions")
	b.sees("Charge 50001 cents?")
	onScreen("questions")
	b.press("Answer")
	b.tick("Yes")
	onScreen("answer")
	b.press("Send the answer")
	b.sees("No open questions")
	b.press("In doubt")
	b.sees("in doubt", "UTC")
	onScreen("doubts")
	b.press("Resolve")
	b.sees("Key")
	b.tick("It did not happen")
	onScreen("resolve")
	b.press("Record")
	b.sees("1 of 1 resolved")
}
