package fault

import (
	"context"
	"net"
	"os"
	"syscall"
	"testing"

	"hpcanary/results"
)

func TestALookupWithoutDescriptorsIsTheProbersFault(t *testing.T) {
	for cause, want := range map[error]results.Status{syscall.EMFILE: results.Unknown, syscall.ECONNREFUSED: results.Fail} {
		resolver := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
			return nil, &net.OpError{Op: "dial", Net: "udp", Err: os.NewSyscallError("socket", cause)}
		}}
		_, err := resolver.LookupHost(t.Context(), "login.test.")
		if got := Network(t.Context(), err, "connect", "login.test"); got.Status != want {
			t.Errorf("%v gave %+v", cause, got.Finding)
		}
	}
}
