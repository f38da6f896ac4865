package remote

import (
	"context"
	"crypto/hmac"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base32"
	byteorder "encoding/binary"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"

	"hpcanary/config"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// mostRefusedCodes stays under the three failures at which pam_faillock locks an account.
const mostRefusedCodes = 2

// oneTimeCodes answers a hop's question for a code. Logins take turns, and each has a period of the clock to itself.
type oneTimeCodes struct {
	*config.TOTP
	// turn is a lock, held from the wait for a code until its login has ended. It guards claim.
	turn  chan struct{}
	claim *codeClaim
}

func newOneTimeCodes(settings *config.TOTP) *oneTimeCodes {
	if settings == nil {
		return nil
	}
	return &oneTimeCodes{TOTP: settings, turn: make(chan struct{}, 1)}
}

// codeClaim is one login's right to one code.
type codeClaim struct {
	memory store.Memory
	secret []byte
	stamp  string
	// period counts from 1970, and earlier is the last that had been claimed before it.
	period, earlier int64
	isUsed          bool
}

// codeState is what all processes know of a secret's use.
type codeState struct {
	LastPeriod int64 `json:"last_period"`
	// Refusals counts the codes in a row that any server has refused, and ByServer those that each has. Another Stamp clears both.
	Stamp    string         `json:"stamp"`
	Refusals int            `json:"refusals"`
	ByServer map[string]int `json:"by_server"`
}

// readSecret takes base32, as an app would.
func (o *oneTimeCodes) readSecret() ([]byte, error) {
	const shortest = 10
	text, err := o.Secret.Read()
	if err != nil {
		return nil, err
	}
	text = strings.ToUpper(strings.NewReplacer(" ", "", "-", "", "=", "").Replace(text))
	secret, err := base32.StdEncoding.WithPadding(base32.NoPadding).DecodeString(text)
	if err != nil || len(secret) < shortest {
		return nil, errors.New("the secret of the one-time codes is not one in base32; write only the key that an app would be given")
	}
	return secret, nil
}

// update changes the stored state, which is kept by the secret, since several clusters may share one.
func (c *codeClaim) update(change func(*codeState)) {
	key := fmt.Sprintf("totp/%.8x", sha256.Sum256(c.secret))
	c.memory.Exclusively(func() {
		state, _ := store.LoadMemo[codeState](c.memory, key) // a damaged one is begun afresh
		if state.Stamp != c.stamp || state.ByServer == nil {
			state = codeState{LastPeriod: state.LastPeriod, Stamp: c.stamp, ByServer: map[string]int{}}
		}
		change(&state)
		store.SaveMemo(c.memory, key, state)
	})
}

func (o *oneTimeCodes) periodAt(moment time.Time) int64 {
	return moment.Unix() / int64(o.Period.Seconds())
}

// await waits for a code that no login has used, and that will hold for some seconds yet. The caller must release it.
func (o *oneTimeCodes) await(ctx context.Context, memory store.Memory, server string) (release func(), _ error) {
	noTurn := fault.Unknown(results.ReasonUntested, phaseAuth, "stopped while the login to "+server+" waited for an unused one-time code")
	select {
	case o.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, noTurn
	}
	for {
		isClaimed, err := o.tryToClaim(memory, server)
		if isClaimed {
			return o.release, nil
		}
		next := time.Unix((o.periodAt(time.Now())+1)*int64(o.Period.Seconds()), 0)
		if err == nil && !process.Pause(ctx, time.Until(next)) {
			err = noTurn
		}
		if err != nil {
			<-o.turn
			return nil, err
		}
	}
}

func (o *oneTimeCodes) tryToClaim(memory store.Memory, server string) (isClaimed bool, _ error) {
	secret, err := o.readSecret()
	if err != nil {
		return false, fault.Unknown(results.ReasonProber, phaseAuth, err.Error())
	}
	now := time.Now()
	claim := &codeClaim{memory: memory, secret: secret, stamp: stampFiles(o.Secret.File), period: o.periodAt(now)}
	claim.update(func(state *codeState) {
		const format = "%d one-time codes in a row were refused, so no more are tried at %s, to keep the account from being locked; " +
			"check this host's clock and the secret, and then touch %s"
		switch {
		case max(state.Refusals, state.ByServer[server]) >= mostRefusedCodes:
			err = fault.Unknown(results.ReasonMFA, phaseAuth, fmt.Sprintf(format, mostRefusedCodes, server, o.Secret.File))
		case state.LastPeriod > claim.period+10:
			err = fault.Unknown(results.ReasonProber, phaseAuth, "this host's clock has been set back to codes that were used before")
		case state.LastPeriod < claim.period && o.periodAt(now.Add(o.Period/6)) == claim.period:
			claim.earlier = state.LastPeriod
			state.LastPeriod = claim.period
			o.claim = claim
			isClaimed = true
		}
	})
	return isClaimed, err
}

// release leaves a code that no server has asked for to the next login.
func (o *oneTimeCodes) release() {
	claim := o.claim
	if !claim.isUsed {
		claim.update(func(state *codeState) {
			if state.LastPeriod == claim.period {
				state.LastPeriod = claim.earlier
			}
		})
	}
	o.claim = nil
	<-o.turn
}

// isAsked is false for nil.
func (o *oneTimeCodes) isAsked(questions []string) bool {
	return o != nil && len(questions) == 1 && o.Prompt.MatchString(questions[0])
}

// answer gives a login its one code. If the server was slow to ask, that is the code of the period which has begun since.
func (o *oneTimeCodes) answer(peer string) (code string, _ error) {
	claim := o.claim
	isOurs := claim != nil && !claim.isUsed
	if now := o.periodAt(time.Now()); isOurs && now != claim.period {
		claim.update(func(state *codeState) {
			isOurs = state.LastPeriod < now
			state.LastPeriod = max(state.LastPeriod, now)
		})
		claim.period = now
	}
	if !isOurs {
		return "", fault.Unknown(results.ReasonUntested, phaseAuth, peer+" asked for a one-time code, and this period's has been used")
	}
	claim.isUsed = true
	return codeOf(claim.secret, claim.period, o.Digits), nil
}

// record takes the outcome of a login that has given its code.
func (o *oneTimeCodes) record(server string, isRefused bool) {
	o.claim.update(func(state *codeState) {
		if isRefused {
			state.Refusals++
			state.ByServer[server]++
		} else {
			state.Refusals = 0
			delete(state.ByServer, server)
		}
	})
}

// codeOf is HOTP, by RFC 4226.
func codeOf(secret []byte, counter int64, digits int) string {
	hash := hmac.New(sha1.New, secret)
	hash.Write(byteorder.BigEndian.AppendUint64(nil, uint64(counter)))
	sum := hash.Sum(nil)
	number := byteorder.BigEndian.Uint32(sum[sum[len(sum)-1]&0xf:]) & math.MaxInt32
	return fmt.Sprintf("%0*d", digits, number%uint32(math.Pow10(digits)))
}

// speaksOfTheCode tells a PAM module's word on a wrong code from a notice that logins are closed.
var speaksOfTheCode = regexp.MustCompile(`(?i)\b(code|t?otp|token|passcode|invalid|wrong|incorrect)\b`)

// judgeCode says what became of a login that has given its code and has ended with err, which may be nil.
// A refusal may as well be our clock's fault as the server's, so it is never downtime.
func (a *authentication) judgeCode(err error) error {
	failure := fault.From(err)
	switch {
	case !a.hasGivenCode:
	case failure == nil || a.hasPassedCode:
		a.codes.record(a.peer, false)
	case failure.Reason == results.ReasonTimeout || failure.Reason == results.ReasonUntested:
	case failure.Reason == results.ReasonNoLogin && !speaksOfTheCode.MatchString(a.notice):
	default:
		a.codes.record(a.peer, true)
		message := a.peer + " did not let us in with our one-time code"
		if said := strings.TrimSpace(a.notice); said != "" {
			message += ", saying " + plaintext.Quote(said)
		}
		return fault.Unknown(results.ReasonMFA, phaseAuth, message+"; check this host's clock, and the secret")
	}
	return err
}
