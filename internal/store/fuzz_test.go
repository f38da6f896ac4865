package store

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/rand/v2"
	"testing"
)

// FuzzChunk mends the checksum, so that the decoders themselves are reached.
func FuzzChunk(f *testing.F) {
	for _, kind := range shapes {
		chunk := encodeChunk(kind.round(rand.New(rand.NewPCG(1, 1)), 0))
		f.Add(chunk[:len(chunk)-crc32.Size])
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		data := binary.LittleEndian.AppendUint32(bytes.Clone(body), crc32.ChecksumIEEE(body))
		_, _, _ = decodeSummary(data, data)
		if decoded, err := decodeChunk(data, stream{}); err == nil {
			if again, err := decodeChunk(encodeChunk(decoded), stream{}); err != nil || !bytes.Equal(encodeChunk(again), encodeChunk(decoded)) {
				t.Errorf("%+v became %+v: %v", decoded, again, err)
			}
		}
	})
}
