package remote

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// ErrUnrestricted means that the account ran what it was asked to.
var ErrUnrestricted = errors.New("the account is not restricted")

// ProveNoShell asks for a command and then for a shell, each of which would only echo a token. It returns
// nil only if the agent itself turned both away: silence could be a shell that is merely slow.
func (c *Cluster) ProveNoShell(ctx context.Context, node Node, timeout time.Duration) error {
	link, err := c.pool(node).acquire(ctx, timeout)
	if err != nil {
		return err
	}
	defer link.release(nil, false)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	token := agent.NewToken()
	echo := "echo hpcanary-doctor-''" + token
	for _, try := range []struct{ what, text, stdin string }{{"a command", echo, ""}, {"a shell", "", echo + "\nexit\n"}} {
		output := newOutput(func(line string) bool { return strings.HasSuffix(line, "hpcanary-doctor-"+token) })
		end, err := link.shell.run(ctx, command{text: try.text, stdin: strings.NewReader(try.stdin), output: output})
		switch {
		case output.satisfied():
			return fmt.Errorf("%w: %s gave it %s", ErrUnrestricted, node, try.what)
		case !strings.Contains(output.said(), agent.OnlyRequests):
			ending := fmt.Sprint("it ended with status ", end.code)
			if err != nil {
				ending = err.Error()
			}
			return fault.Unknown(results.ReasonUntested, phaseSession, fmt.Sprintf("%s neither gave nor refused %s: %s%s", node, try.what, ending, saying(output)))
		}
	}
	return nil
}
