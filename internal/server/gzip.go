package server

import (
	"compress/gzip"
	"net/http"
)

// inFastGzip compresses the answers to those who ask for just gzip, as Prometheus does. promhttp has no option for the level, and
// at its own level it spends a fifth of a scrape on that. It still negotiates with anybody else.
func inFastGzip(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Accept-Encoding") != "gzip" {
			next.ServeHTTP(w, r)
			return
		}
		r = r.Clone(r.Context())
		r.Header.Del("Accept-Encoding")
		compressor, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // The level is valid.
		next.ServeHTTP(gzipWriter{w, compressor}, r)
		w.Header().Set("Content-Encoding", "gzip")
		_ = compressor.Close() // It fails only if the caller has gone.
	})
}

// gzipWriter sets its header as late as it can, since promhttp removes that before it reports an error.
type gzipWriter struct {
	http.ResponseWriter
	compressor *gzip.Writer
}

func (w gzipWriter) WriteHeader(status int) {
	w.Header().Set("Content-Encoding", "gzip")
	w.ResponseWriter.WriteHeader(status)
}

func (w gzipWriter) Write(data []byte) (int, error) {
	w.Header().Set("Content-Encoding", "gzip")
	return w.compressor.Write(data)
}
