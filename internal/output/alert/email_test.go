package alert

import (
	"os"
	"strings"
	"testing"

	"hpcanary/internal/lib/address"

	"github.com/wneessen/go-mail"
)

// A mailbox may drop a mail whose Message-ID it has seen.
func TestEachUpdateOfAnAlertHasItsOwnMessageID(t *testing.T) {
	mailbox := email{from: "a@site.test", to: "b@site.test"}
	headersOf := func(what event, targets ...string) (id, inReplyTo string) {
		t.Helper()
		composed, err := mailbox.compose(message{ID: "login-1", Event: what, Targets: targets})
		if err != nil {
			t.Fatal(err)
		}
		return composed.GetMessageID(), strings.Join(composed.GetGenHeader(mail.HeaderInReplyTo), " ")
	}
	opening, _ := headersOf(opened, "a")
	first, _ := headersOf(updated, "a", "b")
	second, inReplyTo := headersOf(updated, "a", "b", "c")
	retried, _ := headersOf(updated, "a", "b", "c")
	if first == second {
		t.Errorf("two updates have the id %s", first)
	}
	if retried != second {
		t.Errorf("a retry has the id %s, and its first attempt had %s", retried, second)
	}
	if inReplyTo != opening {
		t.Errorf("an update replies to %s, and not to its alert %s", inReplyTo, opening)
	}
}

func TestAMailGreetsWithAFullNameOrAnAddress(t *testing.T) {
	want, _ := os.Hostname()
	if !strings.Contains(want, ".") {
		want = "[127.0.0.1]"
	}
	mailbox := email{server: address.Endpoint{Host: "127.0.0.1", Port: 25}}
	if got := mailbox.greeting(t.Context()); got != want {
		t.Errorf("want %s, got %s", want, got)
	}
}
