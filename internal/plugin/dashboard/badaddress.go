package dashboard

import (
	"bytes"
	"io"
	"net"
	"net/http"
)

// bareRefusal is all that net/http writes when it cannot parse a request.
const bareRefusal = "HTTP/1.1 400 Bad Request\r\nContent-Type: text/plain; charset=utf-8\r\nConnection: close\r\n\r\n400 Bad Request"

// pageForBadAddresses sends the page in place of bareRefusal, and the page then says what is wrong with its address. A browser sends
// a stray % as it was typed, and net/http refuses that before any handler runs, so only the connection can change the reply.
type pageForBadAddresses struct{ net.Listener }

func (l pageForBadAddresses) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return pageConn{conn}, nil
}

type pageConn struct{ net.Conn }

func (c pageConn) Write(data []byte) (int, error) {
	if string(data) != bareRefusal {
		return c.Conn.Write(data)
	}
	// The host has not been checked, which is safe because this file holds no data.
	page, _ := files.ReadFile(indexFile) // It is embedded.
	response := http.Response{
		ProtoMajor: 1, ProtoMinor: 1, StatusCode: http.StatusBadRequest, Close: true,
		Header: http.Header{"Content-Type": {"text/html; charset=utf-8"}}, ContentLength: int64(len(page)), Body: io.NopCloser(bytes.NewReader(page)),
	}
	protect(response.Header)
	return len(data), response.Write(c.Conn)
}
