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
// nil only if the agent itself refused both, since silence could come from a shell that is merely slow.
func (c *Cluster) ProveNoShell(ctx context.Context, node Node, timeout time.Duration) error {
	conn, err := c.pool(node).acquire(ctx, timeout)
	if err != nil {
		return err
	}
	defer conn.release(nil, false)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	token := agent.NewToken()
	echo := "echo hpcanary-doctor-''" + token
	tries := []struct{ what, text, stdin string }{
		{what: "a command", text: echo},
		{what: "a shell", stdin: echo + "\nexit\n"},
	}
	for _, try := range tries {
		output := newOutput(func(line string) bool { return strings.HasSuffix(line, "hpcanary-doctor-"+token) })
		end, err := conn.shell.run(ctx, command{text: try.text, stdin: strings.NewReader(try.stdin), output: output})
		if output.isComplete() {
			return fmt.Errorf("%w: %s gave it %s", ErrUnrestricted, node, try.what)
		}
		if strings.Contains(output.tail(), agent.OnlyRequests) {
			continue
		}
		ending := fmt.Sprint("it ended with status ", end.code)
		if err != nil {
			ending = err.Error()
		}
		message := fmt.Sprintf("%s neither gave nor refused %s: %s%s", node, try.what, ending, saying(output))
		return fault.Unknown(results.ReasonUntested, phaseSession, message)
	}
	return nil
}
