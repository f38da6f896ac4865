package store

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/rand/v2"
	"testing"
)

// FuzzChunk gives each input a good checksum, so that the decoders themselves are reached.
func FuzzChunk(f *testing.F) {
	for _, kind := range samples {
		chunk := encodeChunk(kind.round(rand.New(rand.NewPCG(1, 1)), 0))
		f.Add(chunk[:len(chunk)-crc32.Size])
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		data := binary.LittleEndian.AppendUint32(bytes.Clone(body), crc32.ChecksumIEEE(body))
		_, _, _ = decodeSummary(data, data)
		decoded, err := decodeChunk(data, stream{})
		if err != nil {
			return
		}
		encoded := encodeChunk(decoded)
		again, err := decodeChunk(encoded, stream{})
		if err != nil || !bytes.Equal(encodeChunk(again), encoded) {
			t.Errorf("%+v became %+v: %v", decoded, again, err)
		}
	})
}
