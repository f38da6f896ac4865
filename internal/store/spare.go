package store

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"hpcanary/results"
)

// The spare file takes its room on the disk while there is some. When the database cannot grow, what waits for its commit
// is written over that room, so that a restart does not lose it. The file holds a checksum, a length, and a spareContent.
const (
	spareName   = "spare"
	spareBytes  = 1 << 20
	spareHeader = 8
	// spareMemo holds the ID of the last content that has reached the database.
	spareMemo = "spare"
)

type spareContent struct {
	// ID stays the same until a commit works.
	ID      string            `json:"id"`
	Memos   map[string][]byte `json:"memos"`
	Jobs    map[string]*Job   `json:"jobs"`
	Results []spareChunk      `json:"results"`
	Rounds  []spareChunk      `json:"rounds"`
}

type spareChunk struct {
	Check   string         `json:"check"`
	Vantage string         `json:"vantage"`
	Origin  results.Origin `json:"origin"`
	Data    []byte         `json:"data"`
}

func spareChunks(byStream map[stream][]results.Result) (chunks []spareChunk) {
	for key, all := range byStream {
		chunks = append(chunks, spareChunk{Check: key.check, Vantage: key.vantage, Origin: key.origin, Data: encodeChunk(all)})
	}
	return chunks
}

func (c spareChunk) decode() (stream, []results.Result) {
	key := stream{check: c.Check, vantage: c.Vantage, origin: c.Origin}
	all, _ := decodeChunk(c.Data, key) // the file's checksum has covered it
	return key, all
}

// UseSpare takes up what the last daemon could not commit, and has this process leave the same for the next.
// Only the holder of the Daemon claim may call it.
func (s *Store) UseSpare() {
	path := filepath.Join(s.dir, spareName)
	file, _ := os.ReadFile(path) // there is none at the first start
	if len(file) != spareBytes {
		_ = os.WriteFile(path, make([]byte, spareBytes), 0o640) // on a full disk, the next start tries again
	}
	left := readSpare(file)
	isNew := left.ID != "" && left.ID != string(s.Recall(spareMemo))
	s.change(func(queued *changes) {
		s.usesSpare = s.commitEvery == 0 // a simulation is never killed, and keeps its memos in the queue
		if !isNew {
			return
		}
		s.log.Info("taking up what the last daemon could not store")
		maps.Copy(queued.memos, left.Memos)
		maps.Copy(queued.jobs, left.Jobs)
		queued.memos[spareMemo] = []byte(left.ID)
		for _, chunk := range left.Results {
			_, all := chunk.decode()
			queued.results = append(queued.results, all...)
		}
		for _, chunk := range left.Rounds {
			key, round := chunk.decode()
			queued.rounds[key] = round
		}
	})
}

// readSpare gives no content for a file that has none, or that a crash has left half written.
func readSpare(file []byte) (content spareContent) {
	if len(file) < spareHeader {
		return content
	}
	sum := binary.LittleEndian.Uint32(file)
	length := int(binary.LittleEndian.Uint32(file[4:]))
	text := file[spareHeader:min(len(file), spareHeader+length)]
	if crc32.ChecksumIEEE(text) != sum || json.Unmarshal(text, &content) != nil {
		return spareContent{}
	}
	return content
}

// spare reports whether the spare file has taken what a commit could not.
func (s *Store) spare(waiting changes) bool {
	s.mu.Lock()
	usesSpare := s.usesSpare
	// The ID is queued with all else, so that the commit which makes the spare file needless also says so.
	if usesSpare && s.queued.memos[spareMemo] == nil {
		s.queued.memos[spareMemo] = []byte(rand.Text())
	}
	id := string(s.queued.memos[spareMemo])
	s.mu.Unlock()
	return usesSpare && s.writeSpare(id, waiting) == nil
}

// writeSpare leaves out what does not fit: first the results of single targets, then the verdicts, and then the longest memos.
func (s *Store) writeSpare(id string, waiting changes) error {
	content := spareContent{ID: id, Memos: maps.Clone(waiting.memos), Jobs: waiting.jobs}
	verdicts := slices.DeleteFunc(slices.Clone(waiting.results), func(result results.Result) bool { return !result.IsVerdict() })
	byLength := func(a, b string) int { return cmp.Compare(len(waiting.memos[a]), len(waiting.memos[b])) }
	room := spareBytes / 2
	for _, key := range slices.SortedFunc(maps.Keys(waiting.memos), byLength) {
		room -= len(key) + len(waiting.memos[key])
		if room < 0 {
			delete(content.Memos, key)
		}
	}
	for _, kept := range []changes{waiting, {results: verdicts}, {}} {
		content.Results = spareChunks(groupByStream(kept.results))
		content.Rounds = spareChunks(kept.rounds)
		text, err := json.Marshal(content)
		if err == nil && spareHeader+len(text) <= spareBytes {
			return overwrite(filepath.Join(s.dir, spareName), text)
		}
	}
	return errors.New("the spare file is too small")
}

func overwrite(path string, text []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	header := binary.LittleEndian.AppendUint32(nil, crc32.ChecksumIEEE(text))
	header = binary.LittleEndian.AppendUint32(header, uint32(len(text))) //nolint:gosec // it is below spareBytes
	_, err = file.Write(bytes.Join([][]byte{header, text}, nil))
	return errors.Join(err, file.Sync(), file.Close())
}

// IsGone reports whether the database was found removed, replaced or emptied, so that even what was committed is lost.
func (s *Store) IsGone() bool {
	_, err := s.Failure()
	return errors.Is(err, errReplaced)
}

// IsKept commits what is queued, and reports whether the next daemon will find this one's memos, in the database or the spare file.
func (s *Store) IsKept() bool {
	err := s.Flush()
	s.mu.Lock()
	defer s.mu.Unlock()
	return err == nil || (s.isSpared && !errors.Is(err, errHung))
}
