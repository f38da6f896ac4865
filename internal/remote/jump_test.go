package remote

import (
	"context"
	"io"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"hpcanary/internal/lib/fault"
)

func TestARoundSharesOneLoginToTheJumpHostAndTheNextMakesItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sharing jumpSharing
		var farEnds []net.Conn
		open := func() (*sshConnection, error) { //nolint:unparam // join takes this form
			time.Sleep(3 * time.Second)
			near, far := net.Pipe()
			farEnds = append(farEnds, far)
			return &sshConnection{stream: near}, nil
		}
		var all sync.WaitGroup
		for range 2 {
			for range 16 {
				all.Go(func() {
					_, release, err := sharing.join(t.Context(), open)
					if err != nil {
						t.Error(err)
						return
					}
					time.Sleep(time.Hour)
					release()
				})
			}
			time.Sleep(10 * time.Second)
		}
		all.Wait()
		if len(farEnds) != 2 {
			t.Errorf("two rounds made %d logins", len(farEnds))
		}
		for _, far := range farEnds {
			_, _ = io.Copy(io.Discard, far) // this ends only if the login was closed
		}
	})
}

func TestALoginThatWaitsForAHungJumpHostKeepsItsOwnDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sharing jumpSharing
		sharing.take() // a login begins, and never ends
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, _, err := sharing.join(ctx, nil)
		if got := summarise(fault.From(err)); got != "fail timeout jump" {
			t.Errorf("got %s", got)
		}
	})
}
