package main

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/cairn/cairn/cairntest"
	"github.com/cairn/cairn/failure"
	"github.com/cairn/cairn/pipeline"
)

func TestRefundsSurviveEveryCrash(t *testing.T) {
	for name, c := range map[string]struct {
		input   Refund
		answer  cairntest.Option
		journal []string
		failure string
	}{
		"small": {
			input:   Refund{Order: "a", Cents: 500},
			journal: []string{"note 500", "payment 500"},
		},
		"approved": {
			input: Refund{Order: "a", Cents: 9000}, answer: cairntest.Answer("approve", true),
			journal: []string{"note 9000", "payment 9000"},
		},
		"turned down":                  {input: Refund{Order: "a", Cents: 9000}, answer: cairntest.Answer("approve", false)},
		"nobody answers":               {input: Refund{Order: "a", Cents: 9000}},
		"the producer approves itself": {input: Refund{Order: "a", Cents: 9000, Approved: true}},
		"the bank declines": {
			input:   Refund{Order: "closed-1", Cents: 500},
			journal: []string{"note 500", "void note-1"},
			failure: `node "declined" failed after 1 attempt: credit note note-1 is void, because node "pay" failed after 1 attempt: HTTP 422`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			var shop *pretendShop
			result := cairntest.Sweep(t, func() *pipeline.Graph[Refund] {
				shop = newPretendShop()
				return refundGraph(shop)
			}, c.input, c.answer, cairntest.Verify(func() error {
				if !slices.Equal(shop.journal, c.journal) {
					return fmt.Errorf("the journal is %q, want %q", shop.journal, c.journal)
				}
				return nil
			}))
			if c.failure == "" && result.Err != nil || c.failure != "" && fmt.Sprint(result.Err) != c.failure {
				t.Errorf("got the error %v, want %q", result.Err, c.failure)
			}
		})
	}
}

type silentBank struct{ *pretendShop }

func (silentBank) Pay(context.Context, string, string, int64) (string, error) {
	return "", failure.HTTP(504, nil, nil)
}

func TestAPaymentThatMayHaveHappenedIsNotCompensated(t *testing.T) {
	shop := newPretendShop()
	result := cairntest.Run(t, refundGraph(silentBank{shop}), Refund{Order: "a", Cents: 500})
	if result.Failure == nil || !result.Failure.Uncertain || !slices.Equal(shop.journal, []string{"note 500"}) {
		t.Errorf("got %v, with the journal %q", result.Err, shop.journal)
	}
}
