package simulate

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/sluice/sluice/internal/kube/jsondoc"
)

// Source is where in the files an object was written.
type Source struct {
	File string `json:"file"`
	// Document counts from 1, and leaves out empty documents. Item counts the objects of a List.
	Document int `json:"document"`
	Item     int `json:"item,omitempty"`
}

func (s Source) String() string {
	if s.Item > 0 {
		return fmt.Sprintf("%s, document %d, item %d", s.File, s.Document, s.Item)
	}
	return fmt.Sprintf("%s, document %d", s.File, s.Document)
}

// document is an object from a file or, without a source, from the cluster.
type document struct {
	*unstructured.Unstructured
	source *Source
	// typed is set only for the stateKinds.
	typed metav1.Object
	// fromCluster means that the object was read or exported from a cluster, rather than written to be applied.
	fromCluster bool
	warnings    []string
}

func (d *document) String() string {
	name := strings.Join(strings.Fields(d.GetKind()+" "+cmp.Or(d.GetName(), d.GetGenerateName())), " ")
	if d.source == nil {
		return name + " in the cluster"
	}
	return fmt.Sprintf("%s (%s)", d.source, name)
}

// fail prefixes an error with the document's name, and indents its further lines. It returns nil for nil.
func (d *document) fail(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %s", d, strings.ReplaceAll(err.Error(), "\n", "\n  "))
}

// read returns the objects in the files, in order. It gives kubectl's builder one file at a time and counts the documents itself, since the
// builder does not say in which document it failed.
func read(files resource.FilenameOptions, stdin io.Reader) ([]*document, error) {
	var r reader
	for _, name := range files.Filenames {
		switch info, err := os.Stat(name); {
		case name == "-":
			r.visit("standard input", local().Stream(transform.NewReader(stdin, unicode.BOMOverride(unicode.UTF8.NewDecoder())), "standard input"))
		case err == nil && info.IsDir():
			r.visitFolder(name, files.Recursive)
		default:
			r.visit(name, local().FilenameParam(false, &resource.FilenameOptions{Filenames: []string{name}, Recursive: files.Recursive}))
		}
	}
	if files.Kustomize != "" {
		r.visit(files.Kustomize, local().FilenameParam(false, &resource.FilenameOptions{Kustomize: files.Kustomize}))
	}
	return r.documents, errors.Join(r.problems...)
}

func local() *resource.Builder { return resource.NewLocalBuilder().Unstructured() }

type reader struct {
	documents []*document
	problems  []error
}

func (r *reader) visitFolder(folder string, recursive bool) {
	// The slash makes a link to a folder count as one.
	visitors, err := resource.ExpandPathsToFileVisitors(nil, folder+string(os.PathSeparator), recursive, resource.FileExtensions, nil)
	if err == nil && len(visitors) == 0 {
		err = fmt.Errorf("%s has no file that ends in %s; -R looks in subfolders", folder, strings.Join(resource.FileExtensions, ", "))
	}
	r.problems = append(r.problems, err)
	for _, visitor := range visitors {
		path := visitor.(*resource.FileVisitor).Path
		r.visit(path, local().Path(false, path))
	}
}

func (r *reader) visit(name string, builder *resource.Builder) {
	result, at := builder.Do(), Source{File: name}
	if err := result.Err(); err != nil {
		r.problems = append(r.problems, err)
		return
	}
	err := result.Visit(func(info *resource.Info, err error) error {
		if err != nil {
			return err
		}
		if info.Source != at.File {
			at = Source{File: info.Source} // The name was a pattern.
		}
		at.Document++
		switch obj := info.Object.(type) {
		case *unstructured.Unstructured:
			r.add(obj, at)
		case *unstructured.UnstructuredList:
			for i := range obj.Items {
				r.add(&obj.Items[i], Source{File: at.File, Document: at.Document, Item: i + 1})
			}
		}
		return nil
	})
	if err != nil {
		at.Document++
		r.problems = append(r.problems, fmt.Errorf("%s: %s", at, simplifyError(err, at.File)))
	}
}

func (r *reader) add(obj *unstructured.Unstructured, at Source) {
	if items, isList := obj.Object["items"].([]any); isList && strings.HasSuffix(obj.GetKind(), "List") {
		for _, item := range items {
			r.add(&unstructured.Unstructured{Object: jsondoc.At[map[string]any](item)}, at)
		}
		return
	}
	// Encode and decode the object, as sending it to a cluster would. That turns a number such as 2.0 into an integer.
	sent := &unstructured.Unstructured{Object: jsondoc.Decode(jsondoc.Encode(obj.Object))}
	r.documents = append(r.documents, &document{Unstructured: sent, source: &at, fromCluster: obj.GetUID() != ""})
}

// simplifyError rewords an error of kubectl's builder, which repeats the file's name and sometimes the whole document. It has to match the
// text, because the builder formats the errors that it wraps and so loses their types.
func simplifyError(err error, file string) string {
	text := err.Error()
	switch {
	case strings.Contains(text, "Object 'Kind' is missing"):
		return "it has no kind, so it is no Kubernetes object"
	case strings.Contains(text, "ObjectMeta.metadata.labels of type string"):
		return "a value in metadata.labels is a number or a boolean, but must be text: put it in quotes"
	case strings.Contains(text, "ObjectMeta.metadata.annotations of type string"):
		return "a value in metadata.annotations is not text: put it in quotes"
	case strings.Contains(text, "json: cannot unmarshal") && strings.Contains(text, "unstructured.detector"):
		return "it is no Kubernetes object, which is a mapping with apiVersion and kind"
	}
	return strings.NewReplacer("error parsing "+file+": ", "", fmt.Sprintf("unable to decode %q: ", file), "", "error converting YAML to JSON: ", "").Replace(text)
}
