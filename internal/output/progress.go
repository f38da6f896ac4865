package output

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/term"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// Progress shows what each check is doing, on a terminal only, and erases itself at the end.
// As a writer it lets log lines pass above it.
type Progress struct {
	file    *os.File
	live    bool
	started time.Time
	stop    chan struct{}

	mu    sync.Mutex
	lines []progressLine
	drawn int
}

type progressLine struct {
	check, doing string
	status       results.Status
}

// NewProgress draws nothing yet.
func NewProgress(file *os.File) *Progress { return &Progress{file: file, stop: make(chan struct{})} }

// Start draws until Stop.
func (p *Progress) Start(checks []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.started = time.Now()
	p.live = term.IsTerminal(int(p.file.Fd())) && os.Getenv("TERM") != "dumb"
	if !p.live {
		return
	}
	for _, check := range checks {
		p.lines = append(p.lines, progressLine{check: check})
	}
	go func() {
		ticker := time.NewTicker(100 * time.Millisecond)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				p.draw()
			case <-p.stop:
				return
			}
		}
	}()
}

// Doing says what a check is busy with.
func (p *Progress) Doing(check, doing string) { p.set(progressLine{check: check, doing: doing}) }

// Done shows a check's verdict.
func (p *Progress) Done(state health.State) {
	p.set(progressLine{state.Verdict.Check, string(state.Verdict.Reason), state.Verdict.Status})
}

func (p *Progress) set(line progressLine) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.IndexFunc(p.lines, func(old progressLine) bool { return old.check == line.check }); i >= 0 {
		p.lines[i] = line
	}
}

func (p *Progress) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.eraseLocked()
	return p.file.Write(text)
}

// Stop erases the display.
func (p *Progress) Stop() {
	close(p.stop)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.live = false
	p.eraseLocked()
}

func (p *Progress) eraseLocked() {
	if p.drawn > 0 {
		fmt.Fprintf(p.file, "\r\x1b[%dA\x1b[J", p.drawn)
	}
	p.drawn = 0
}

func (p *Progress) draw() {
	p.mu.Lock()
	defer p.mu.Unlock()
	width, height, err := term.GetSize(int(p.file.Fd()))
	if err != nil || width == 0 {
		width, height = 80, 24
	}
	if !p.live || width < 40 {
		return
	}
	shown := p.lines
	running := slices.DeleteFunc(slices.Clone(shown), func(line progressLine) bool { return line.status != "" })
	if room := max(height-2, 0); len(shown) > room {
		shown = running[:min(len(running), room)]
	}
	elapsed := time.Since(p.started)
	var frame bytes.Buffer
	screen := NewScreen(p.file)
	screen.Out = &frame
	fmt.Fprintf(&frame, "%d of %d done, %s\n", len(p.lines)-len(running), len(p.lines), units.FormatDuration(elapsed.Truncate(time.Second)))
	nameWidth := 0
	for _, line := range shown {
		nameWidth = min(max(nameWidth, len(line.check)), width/3)
	}
	for _, line := range shown {
		mark := string(`|/-\`[elapsed.Milliseconds()/100%4])
		if line.status != "" {
			mark = label(line.status)
		}
		rest := fmt.Sprintf("%-*s  %s", nameWidth, line.check, plaintext.Line(line.doing, width))
		fmt.Fprintln(&frame, screen.paint(line.status, fmt.Sprintf("%-7s", mark)), plaintext.Cut(rest, width-9))
	}
	p.eraseLocked()
	_, _ = p.file.Write(frame.Bytes()) // a lost frame is redrawn
	p.drawn = len(shown) + 1
}
