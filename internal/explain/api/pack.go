package api

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"sync"
)

// ReceivedAnnotation is on a QueueReview that the operator has seen, whether or not it has answered.
const ReceivedAnnotation = "sluice.dev/received"

// A compressor allocates a megabyte, which is too much to throw away after each short answer.
var compressors = sync.Pool{New: func() any {
	compressor, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // The level is valid.
	return compressor
}}

// Pack encodes an answer as gzipped JSON, which is how a QueueReview carries it.
func Pack(answer any) ([]byte, error) {
	var packed bytes.Buffer
	compressor := compressors.Get().(*gzip.Writer)
	defer compressors.Put(compressor)
	compressor.Reset(&packed)
	err := errors.Join(json.NewEncoder(compressor).Encode(answer), compressor.Close())
	return packed.Bytes(), err
}

// Unpack is the reverse of Pack.
func Unpack(packed []byte, answer any) error {
	text, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return err
	}
	return json.NewDecoder(text).Decode(answer)
}
