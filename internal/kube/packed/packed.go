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
	return Read(data, func(text []byte) error { return json.Unmarshal(text, value) })
}

// expander is what Read reuses, since a report reads thousands of pages.
type expander struct {
	gzip gzip.Reader
	text bytes.Buffer
}

var expanders = sync.Pool{New: func() any { return new(expander) }}

// Read calls read with the JSON in data, unless there is no data. The text is valid only during that call.
func Read(data []byte, read func(text []byte) error) error {
	if len(data) == 0 {
		return nil
	}
	e := expanders.Get().(*expander)
	defer expanders.Put(e)
	if err := e.gzip.Reset(bytes.NewReader(data)); err != nil {
		return err
	}
	e.text.Reset()
	if _, err := e.text.ReadFrom(&e.gzip); err != nil {
		return err
	}
	return read(e.text.Bytes())
}
