package config

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"reflect"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	cliflag "k8s.io/component-base/cli/flag"
)

// Duration is a length of time such as 90s.
type Duration metav1.Duration

// UnmarshalJSON fails with an UnmarshalTypeError, because the decoder adds the name of the field to no other error.
func (d *Duration) UnmarshalJSON(text []byte) error {
	if string(text) != "null" && (*metav1.Duration)(d).UnmarshalJSON(text) != nil {
		return &json.UnmarshalTypeError{Value: string(text), Type: reflect.TypeFor[Duration]()}
	}
	return nil
}

// MarshalJSON writes what UnmarshalJSON reads.
func (d Duration) MarshalJSON() ([]byte, error) { return metav1.Duration(d).MarshalJSON() }

// Optional returns d as a time.Duration, or nil for nil.
func (d *Duration) Optional() *time.Duration {
	if d == nil {
		return nil
	}
	return &d.Duration
}

// Quantity is an amount of a resource such as 5Gi.
type Quantity struct{ resource.Quantity }

// UnmarshalJSON fails with an UnmarshalTypeError, for the same reason as Duration's.
func (q *Quantity) UnmarshalJSON(text []byte) error {
	if string(text) == "null" || q.Quantity.UnmarshalJSON(text) != nil {
		return &json.UnmarshalTypeError{Value: string(text), Type: reflect.TypeFor[Quantity]()}
	}
	return nil
}

// Address returns the host and port to listen on.
func (w *Webhook) Address() string { return net.JoinHostPort(w.Host, strconv.Itoa(w.Port)) }

func (w *Webhook) setAddress(address string) (err error) {
	w.Host, w.Port, err = splitAddress(address)
	return err
}

func splitAddress(address string) (host string, port int, err error) {
	host, digits, _ := net.SplitHostPort(address)
	number, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return "", 0, fmt.Errorf("must be host:port or :port, with a port up to %d", highestPort)
	}
	return host, int(number), nil
}

// TLS restricts the handshakes of the webhook and metrics listeners.
type TLS struct {
	MinVersion       string   `json:"minVersion"`
	CipherSuites     []string `json:"cipherSuites,omitempty"`
	CurvePreferences []int32  `json:"curvePreferences,omitempty"`
}

// Config returns the restrictions of a loaded configuration, without a certificate.
func (t TLS) Config() *tls.Config {
	config, _ := t.parse() // Load has refused what does not parse.
	return config
}

func (t TLS) parse() (*tls.Config, field.ErrorList) {
	var (
		config tls.Config
		errs   field.ErrorList
		err    error
	)
	if config.MinVersion, err = cliflag.TLSVersion(t.MinVersion); err != nil || config.MinVersion < tls.VersionTLS12 {
		errs = append(errs, field.NotSupported(field.NewPath("tls.minVersion"), t.MinVersion, []string{tls12, tls13}))
	}
	if config.CipherSuites, err = cliflag.TLSCipherSuites(t.CipherSuites); err != nil {
		errs = append(errs, field.Invalid(field.NewPath("tls.cipherSuites"), t.CipherSuites, err.Error()))
	}
	if config.CurvePreferences, err = cliflag.TLSCurvePreferences(t.CurvePreferences); err != nil {
		errs = append(errs, field.Invalid(field.NewPath("tls.curvePreferences"), t.CurvePreferences, err.Error()))
	}
	return &config, errs
}
