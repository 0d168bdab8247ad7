package graphfile

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"go.yaml.in/yaml/v3"

	"github.com/cairn/cairn/failure"
)

const badSigningSecret = "a signing secret is base64, with or without whsec_ before it, and cannot be empty"

// signers are the secrets of a Standard Webhook. There are several while one replaces another.
type signers []*Text

func (c *Compiler) signers(n *yaml.Node) (all signers) {
	if n == nil {
		return nil
	}
	if !slices.Contains(c.variables, "$key") {
		c.Failf(n, "sign takes the webhook-id from the effect's key; use effect: keyed, so that a repeat has the same id")
	}
	secrets := c.Fields(n, "sign", "secret").Need("secret")
	for _, secret := range c.List(secrets) {
		t := c.Under("secret").Text(secret)
		if text, fixed := t.Fixed(); fixed && (!t.hasEnv || !c.WithoutEnv()) {
			if _, err := webhooks.NewWebhook(strings.TrimSpace(text)); err != nil {
				c.Failf(secret, badSigningSecret)
			}
		}
		all = append(all, t)
	}
	if len(all) == 0 {
		c.Failf(n, "sign needs a secret")
	}
	return all
}

// prepare returns the function that signs each sending, since a receiver refuses an old timestamp.
func (all signers) prepare(ctx context.Context, s *Scope) (func(h http.Header, id string, now time.Time, body []byte), error) {
	var keys []*webhooks.Webhook
	for _, secret := range all {
		text, err := secret.render(ctx, s, scalar)
		if err != nil {
			return nil, err
		}
		key, err := webhooks.NewWebhook(strings.TrimSpace(text))
		if err != nil {
			return nil, failure.New(failure.Invalid, badSigningSecret)
		}
		keys = append(keys, key)
	}
	return func(h http.Header, id string, now time.Time, body []byte) {
		if len(keys) == 0 {
			return
		}
		var signatures []string
		for _, key := range keys {
			signature, _ := key.Sign(id, now, body) // never fails
			signatures = append(signatures, signature)
		}
		h.Set(webhooks.HeaderWebhookID, id)
		h.Set(webhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
		h.Set(webhooks.HeaderWebhookSignature, strings.Join(signatures, " "))
	}, nil
}
