package handover

import (
	"fmt"
	"testing"
)

func TestStatusesAndCodesSplitCausesAndIDsDoNot(t *testing.T) {
	for splits, formats := range map[bool][]string{
		true: {
			`HTTP %d`, `HTTP 400: {"code":%d}`, `HTTP 400: {"error": {"code": "%d", "id": "x"}}`, `{"errorCode":%d,"more":1}`, `{"error_code": "E%d"}`,
			`"{\"code\":%d}"`, `<Code>%d</Code>`, `duplicate key (SQLSTATE %d)`, `Error %d (23000): duplicate entry`, `ORA-%d: table does not exist`,
			`exit status %d`, `status code %d.`, `errno=%d`, `{"code":-%d}`, `{"status":400,"error_subcode":%d}`, `decline_code=%d&id=7`,
			`{"error_codes": [%d]}`,
		},
		false: {
			`HTTP 400: {"code":20003,"id":%d}`, `order %d not found`, `{"postal_code":"%d"}`, `zip code %d is unknown`, `{"request_id":"req_%d"}`,
			`node "a" failed after %d attempts: item %[1]d: no`, `dial tcp 10.0.0.1:%d: refused`, `{"status_id": %d}`, `barcode %d`,
			`error: %d-3fa2-4c1d-9e0f`, `error: %d.12.31.4:80 refused`, `{"code":"%dabcdef0123456789"}`, `{"promoCode":"X%d"}`,
		},
	} {
		for _, format := range formats {
			if a, b := fmt.Sprintf(format, 403), fmt.Sprintf(format, 404); (cause("job", a) != cause("job", b)) != splits {
				t.Errorf("%s and %s: split is %t", a, b, !splits)
			}
		}
	}
	if cause("job", `node "a" failed after 1 attempt: no`) != cause("job", `node "a" failed after 2 attempts: no`) {
		t.Error("the count of attempts splits a cause")
	}
}
