// Package packed turns values into JSON in gzip and back. Our objects carry bulk data in that form, since the API
// server then has nothing to decode, validate or track.
package packed

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"sync"
)

// A compressor allocates a megabyte, which is too much to throw away after each short value.
var compressors = sync.Pool{New: func() any {
	compressor, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // The level is valid.
	return compressor
}}

// Encode packs a value.
func Encode(value any) ([]byte, error) {
	var data bytes.Buffer
	compressor := compressors.Get().(*gzip.Writer)
	defer compressors.Put(compressor)
	compressor.Reset(&data)
	err := errors.Join(json.NewEncoder(compressor).Encode(value), compressor.Close())
	return data.Bytes(), err
}

// Decode is the reverse of Encode. Without data it leaves the value as it is.
func Decode(data []byte, value any) error {
	if len(data) == 0 {
		return nil
	}
	text, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return err
	}
	return json.NewDecoder(text).Decode(value)
}
