// Package codec makes clients that decode the API server's JSON at a fraction of the usual cost. client-go scans each
// watched object about ten times, and decodes its managed fields, which are half of its bytes.
//
// Objects from a watch, and single unstructured objects, come without managed fields. All else is as usual.
package codec

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/generated/clientset/versioned"
	"github.com/sluice/sluice/generated/clientset/versioned/scheme"
	kueueclient "github.com/sluice/sluice/generated/clientset/versioned/typed/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/jsondoc"
)

// Dynamic is dynamic.NewForConfig with the faster decoders.
func Dynamic(config *rest.Config) (dynamic.Interface, error) {
	config = dynamic.ConfigFor(config)
	config.GroupVersion = nil
	config.NegotiatedSerializer = negotiator{config.NegotiatedSerializer, func(schema.GroupVersionKind) (runtime.Object, error) {
		return new(unstructured.Unstructured), nil
	}}
	client, err := rest.UnversionedRESTClientFor(config)
	return dynamic.New(client), err
}

// Clientset is versioned.NewForConfig with the faster decoders for kueue.x-k8s.io/v1beta2.
func Clientset(config *rest.Config) (versioned.Interface, error) {
	usual, err := versioned.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.GroupVersion, config.APIPath = new(kueue.SchemeGroupVersion), "/apis"
	config.NegotiatedSerializer = negotiator{scheme.Codecs.WithoutConversion(), scheme.Scheme.New}
	if err := rest.SetKubernetesDefaults(config); err != nil {
		return nil, err
	}
	client, err := rest.RESTClientFor(config)
	return clientset{usual, kueueclient.New(client)}, err
}

type clientset struct {
	versioned.Interface
	kueue kueueclient.KueueV1beta2Interface
}

func (c clientset) KueueV1beta2() kueueclient.KueueV1beta2Interface { return c.kueue }

// negotiator replaces the decoders of JSON, and leaves the rest.
type negotiator struct {
	runtime.NegotiatedSerializer
	create func(schema.GroupVersionKind) (runtime.Object, error)
}

func (n negotiator) SupportedMediaTypes() []runtime.SerializerInfo {
	infos := slices.Clone(n.NegotiatedSerializer.SupportedMediaTypes())
	for i, info := range infos {
		if info.MediaType == runtime.ContentTypeJSON {
			stream := info.StreamSerializer
			infos[i].Serializer = objects{info.Serializer, n.create}
			infos[i].StreamSerializer = &runtime.StreamSerializerInfo{EncodesAsText: true, Serializer: events{stream.Serializer}, Framer: lines{stream.Framer}}
		}
	}
	return infos
}

type objects struct {
	runtime.Serializer
	create func(schema.GroupVersionKind) (runtime.Object, error)
}

// Decode decodes an object in one pass. A watch passes a nil into.
func (o objects) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	kind := schema.FromAPIVersionAndKind(jsondoc.Peek[string](data, "apiVersion"), jsondoc.Peek[string](data, "kind"))
	_, list := into.(*unstructured.UnstructuredList)
	_, status := into.(*metav1.Status)
	if kind.Kind == "" || kind.Kind == "Status" || list || status {
		return o.Serializer.Decode(data, defaults, into)
	}
	if _, untyped := into.(*unstructured.Unstructured); untyped || into == nil {
		data = WithoutManagedFields(data)
	}
	if into == nil {
		var err error
		if into, err = o.create(kind); err != nil {
			return nil, &kind, err
		}
	}
	var target any = into
	if doc, untyped := into.(*unstructured.Unstructured); untyped {
		target = &doc.Object
	}
	if err := kjson.Unmarshal(data, target); err != nil {
		return nil, &kind, err
	}
	return into, &kind, nil
}

// WithoutManagedFields returns the JSON of an object with an empty list in their place.
func WithoutManagedFields(object []byte) []byte {
	return jsondoc.Replace(object, "[]", "metadata", "managedFields")
}

// events splits a watch event into its type and its object, without validating the object, which is decoded next.
type events struct{ runtime.Serializer }

func (e events) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	event, wanted := into.(*metav1.WatchEvent)
	object := jsondoc.Peek[json.RawMessage](data, "object")
	if !wanted || !bytes.HasPrefix(object, []byte("{")) {
		return e.Serializer.Decode(data, defaults, into)
	}
	event.Type, event.Object.Raw = jsondoc.Peek[string](data, "type"), object
	return event, &schema.GroupVersionKind{Kind: metav1.WatchEventKind}, nil
}

// lines splits a watch stream at newlines, since the API server writes one event on each line.
type lines struct{ runtime.Framer }

func (lines) NewFrameReader(stream io.ReadCloser) io.ReadCloser {
	return &lineReader{Closer: stream, stream: bufio.NewReader(stream)}
}

type lineReader struct {
	io.Closer
	stream *bufio.Reader
	// rest is the part of a line that did not fit the caller's buffer.
	rest []byte
}

func (l *lineReader) Read(buffer []byte) (int, error) {
	if len(l.rest) == 0 {
		line, err := l.stream.ReadBytes('\n')
		if errors.Is(err, io.EOF) && len(line) > 0 {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return 0, err
		}
		l.rest = line
	}
	n := copy(buffer, l.rest)
	l.rest = l.rest[n:]
	if len(l.rest) > 0 {
		return n, io.ErrShortBuffer
	}
	return n, nil
}
