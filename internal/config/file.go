package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"

	goyaml "go.yaml.in/yaml/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

// read sets the keys that a file has, and leaves the others as they are.
func (s *Settings) read(text []byte) error {
	document, err := onlyDocument(text)
	if err != nil {
		return err
	}
	var header metav1.TypeMeta
	if err := kjson.UnmarshalCaseSensitivePreserveInts(document, &header); err != nil {
		return explainType(err)
	}
	if header.APIVersion == oldAPIVersion {
		if document, err = s.upgrade(document); err != nil {
			return err
		}
		header.APIVersion = apiVersion
	}
	if header.APIVersion != apiVersion || header.Kind != kind {
		return fmt.Errorf("must have apiVersion %q and kind %q, not %q and %q", apiVersion, kind, header.APIVersion, header.Kind)
	}
	unknown, err := kjson.UnmarshalStrict(document, &s.Config)
	if err != nil {
		return explainType(err)
	}
	for i, err := range unknown {
		if field, ok := err.(kjson.FieldError); ok && slices.Contains(retiredKeys, field.FieldPath()) { //nolint:errorlint // These are never wrapped.
			unknown[i] = fmt.Errorf("%w: it is from %s, so remove it or write that apiVersion", err, oldAPIVersion)
		}
	}
	return errors.Join(unknown...)
}

// onlyDocument returns a YAML file as JSON. Converting the file directly would drop a second document.
func onlyDocument(text []byte) ([]byte, error) {
	decoder := goyaml.NewDecoder(bytes.NewReader(text))
	decoder.SetStrict(true)
	var documents []any
	for {
		var document any
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if _, repeatedKey := errors.AsType[*goyaml.TypeError](err); repeatedKey {
			return nil, err
		} else if err != nil {
			return nil, fmt.Errorf("is not YAML (look for tabs, no-break spaces and pasted markup): %w", err)
		}
		if document != nil {
			documents = append(documents, document)
		}
	}
	if len(documents) != 1 {
		return nil, fmt.Errorf("must hold one YAML document, not %d", len(documents))
	}
	text, err := goyaml.Marshal(documents[0])
	if err != nil {
		return nil, err
	}
	return yaml.YAMLToJSON(text)
}

// explainType rewrites the error for a value of the wrong type, so that it does not name Go types.
func explainType(err error) error {
	wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return err
	}
	if wrong.Field == "" {
		return errors.New("must be a YAML mapping of keys to values")
	}
	return fmt.Errorf("%s: must be %s (found %s)", wrong.Field, describe(wrong.Type), wrong.Value)
}

func describe(t reflect.Type) string {
	switch t {
	case reflect.TypeFor[Duration]():
		return "a duration such as 30s, 5m or 168h"
	case reflect.TypeFor[Quantity]():
		return "a quantity such as 4, 500m or 5Gi"
	}
	switch t.Kind() {
	case reflect.Bool:
		return "true or false, without quotes"
	case reflect.Int, reflect.Int32:
		return "a whole number, without quotes"
	case reflect.Float32, reflect.Float64:
		return "a number, without quotes"
	case reflect.String:
		return "text, in quotes if it looks like something else"
	case reflect.Slice:
		return "a list"
	default:
		return "a mapping of keys to values"
	}
}
