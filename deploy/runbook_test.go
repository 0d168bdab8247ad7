package deploy_test

import (
	"regexp"
	"strings"
	"testing"
)

func TestEveryAlertLinksToAHeadingOfTheRunbook(t *testing.T) {
	runbook := strings.ToLower(read(t, "../docs/runbook.md"))
	link := regexp.MustCompile(`runbook_url: \S+/docs/runbook\.md#(\S+)`)
	for _, alert := range strings.Split(read(t, alertsFile), "- alert: ")[1:] {
		name, _, _ := strings.Cut(alert, "\n")
		anchor := link.FindStringSubmatch(alert)
		if anchor == nil || !strings.Contains(runbook, "\n## "+strings.ReplaceAll(anchor[1], "-", " ")+"\n") {
			t.Errorf("%s has no link to a heading of the runbook: %q", name, anchor)
		}
		if !strings.Contains(read(t, metricsPage), name) {
			t.Errorf("%s does not describe %s", metricsPage, name)
		}
	}
}
