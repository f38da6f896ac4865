package output

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// Progress shows what each check is doing, on a terminal only, and erases itself at the end.
// It is also an io.Writer, through which log lines are printed above it.
type Progress struct {
	file *os.File
	stop chan struct{}

	// mu guards the fields below, and all writing to the file.
	mu        sync.Mutex
	isShowing bool
	started   time.Time
	lines     []progressLine
	// linesDrawn is how many lines of the terminal the last frame took.
	linesDrawn int
}

type progressLine struct {
	check, doing string
	// status is empty while the check runs.
	status results.Status
}

// NewProgress makes one that draws nothing until Start.
func NewProgress(file *os.File) *Progress { return &Progress{file: file, stop: make(chan struct{})} }

// Start draws a line for each check, again and again until Stop.
func (p *Progress) Start(checks []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.started = time.Now()
	p.isShowing = IsTerminal(p.file) && os.Getenv("TERM") != "dumb"
	if !p.isShowing {
		return
	}
	for _, check := range checks {
		p.lines = append(p.lines, progressLine{check: check})
	}
	go p.drawUntilStopped()
}

const frameInterval = 100 * time.Millisecond

func (p *Progress) drawUntilStopped() {
	ticker := time.NewTicker(frameInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			p.draw()
		case <-p.stop:
			return
		}
	}
}

// Doing says what a check is busy with.
func (p *Progress) Doing(check, doing string) { p.set(progressLine{check: check, doing: doing}) }

// Done shows a check's verdict.
func (p *Progress) Done(state health.State) {
	verdict := state.Verdict
	p.set(progressLine{check: verdict.Check, doing: string(verdict.Reason), status: verdict.Status})
}

func (p *Progress) set(line progressLine) {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.lines, func(old progressLine) bool { return old.check == line.check })
	if i >= 0 {
		p.lines[i] = line
	}
}

// Write erases the display and prints the text. The next frame is drawn below it.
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
	p.isShowing = false
	p.eraseLocked()
}

func (p *Progress) eraseLocked() {
	if p.linesDrawn > 0 {
		fmt.Fprintf(p.file, "\r\x1b[%dA\x1b[J", p.linesDrawn) // go up that many lines, and erase all below
	}
	p.linesDrawn = 0
}

func (p *Progress) draw() {
	p.mu.Lock()
	defer p.mu.Unlock()
	width, height, err := term.GetSize(int(p.file.Fd()))
	if err != nil || width == 0 {
		width, height = 80, 24
	}
	if !p.isShowing || width < 40 {
		return
	}
	frame := p.frameLocked(width, height)
	p.eraseLocked()
	_, _ = io.WriteString(p.file, strings.Join(frame, "\n")+"\n") // a lost frame is drawn again
	p.linesDrawn = len(frame)
}

// frameLocked gives a heading and a line for each check. If they do not all fit, it keeps only checks that are still running.
func (p *Progress) frameLocked(width, height int) []string {
	const spinner = `|/-\`
	const markWidth = len("UNKNOWN")
	running := slices.DeleteFunc(slices.Clone(p.lines), func(line progressLine) bool { return line.status != "" })
	shown := p.lines
	if room := max(height-2, 0); len(shown) > room {
		shown = running[:min(len(running), room)]
	}
	nameWidth := 0
	for _, line := range shown {
		nameWidth = max(nameWidth, len(line.check))
	}
	nameWidth = min(nameWidth, width/3)

	elapsed := time.Since(p.started)
	done := len(p.lines) - len(running)
	frame := []string{fmt.Sprintf("%d of %d done, %s", done, len(p.lines), units.FormatDuration(elapsed.Truncate(time.Second)))}
	screen := NewScreen(p.file)
	frameNumber := int(elapsed / frameInterval)
	for _, line := range shown {
		mark := string(spinner[frameNumber%len(spinner)])
		if line.status != "" {
			mark = statusWord(line.status)
		}
		mark = screen.paint(line.status, fmt.Sprintf("%-*s", markWidth, mark))
		rest := fmt.Sprintf("%-*s  %s", nameWidth, line.check, plaintext.Line(line.doing, width))
		frame = append(frame, mark+" "+plaintext.Cut(rest, width-markWidth-2))
	}
	return frame
}
