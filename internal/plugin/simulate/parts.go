package simulate

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"runtime"
	"sync"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/yaml"
)

// largeFile is the size from which it pays to parse a file on several cores.
const largeFile = 256 << 10

func isLarge(info fs.FileInfo) bool { return info.Mode().IsRegular() && info.Size() >= largeFile }

// readInParts reads a file of YAML documents on all cores, since parsing is a third of a simulation. If anything is wrong or unusual it adds
// nothing and returns false, and the caller reads the file in the usual way, which reports that.
func (r *reader) readInParts(name string) bool {
	text, err := os.ReadFile(name)
	if err != nil || !utf8.Valid(text) || yaml.IsJSONBuffer(text) || bytes.HasPrefix(text, []byte("\ufeff")) {
		return false
	}
	parts := splitBetweenDocuments(text, runtime.GOMAXPROCS(0))
	readers := make([]reader, len(parts))
	var parsers sync.WaitGroup
	for i, part := range parts {
		parsers.Go(func() { readers[i].visit(name, local().Stream(bytes.NewReader(part), name)) })
	}
	parsers.Wait()
	var documents []*document
	before := 0
	for _, part := range readers {
		if errors.Join(part.problems...) != nil {
			return false
		}
		for _, doc := range part.documents {
			doc.source.Document += before
		}
		documents, before = append(documents, part.documents...), before+part.visited
	}
	r.documents = append(r.documents, documents...)
	return true
}

// splitBetweenDocuments returns at most count parts of about the same length.
func splitBetweenDocuments(text []byte, count int) (parts [][]byte) {
	for ; count > 1; count-- {
		from := len(text) / count
		next := bytes.Index(text[from:], []byte("\n---\n"))
		if next < 0 {
			break
		}
		end := from + next + len("\n")
		parts, text = append(parts, text[:end]), text[end:]
	}
	return append(parts, text)
}
