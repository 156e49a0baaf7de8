// Package client gets the answers that the plugin and its dashboard show. It asks the operator with a QueueReview, falls back
// on stored objects if the operator does not answer, and adds what Workloads, pods and events say.
package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/generated/clientset/versioned"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/kube/packed"
)

// Client reads from a cluster with the rights of its user. Its methods change nothing.
type Client struct {
	Kube     kubernetes.Interface
	Sluice   versioned.Interface
	metadata metadata.Interface
}

// New returns a Client. It makes no request.
func New(config *rest.Config) (*Client, error) {
	var c Client
	var errs [3]error
	c.Kube, errs[0] = kubernetes.NewForConfig(config)
	c.Sluice, errs[1] = versioned.NewForConfig(config)
	c.metadata, errs[2] = metadata.NewForConfig(config)
	return &c, errors.Join(errs[:]...)
}

// Scope says which namespaces to list. The QueueReview is sent to Namespace even if AllNamespaces is set.
type Scope struct {
	Namespace     string
	AllNamespaces bool
}

// Listed returns the namespace to pass to a list request.
func (s Scope) Listed() string {
	if s.AllNamespaces {
		return metav1.NamespaceAll
	}
	return s.Namespace
}

// Jobs lists the jobs that have not finished.
func (c *Client) Jobs(ctx context.Context, scope Scope, filter api.Filter) (*api.Jobs, error) {
	jobs := new(api.Jobs)
	err := c.ask(ctx, scope.Namespace, sluice.QueueReviewSpec{
		Question: sluice.QuestionJobs, AllNamespaces: scope.AllNamespaces,
		ClusterQueue: filter.ClusterQueue, LocalQueue: filter.LocalQueue, Limit: int32(min(filter.Limit, 1<<30)),
	}, jobs)
	if noSuchNamespace(err) {
		return nil, err
	} else if err != nil {
		return c.storedJobs(ctx, scope, filter, unanswered(err))
	}
	return jobs, nil
}

// Queues lists the LocalQueues in scope with their ClusterQueues and cohorts. It includes the other ClusterQueues and cohorts if the user
// may list those.
func (c *Client) Queues(ctx context.Context, scope Scope) (*api.Queues, error) {
	queues := new(api.Queues)
	err := c.ask(ctx, scope.Namespace, sluice.QueueReviewSpec{Question: sluice.QuestionQueues, AllNamespaces: scope.AllNamespaces}, queues)
	if noSuchNamespace(err) {
		return nil, err
	} else if err != nil {
		return c.storedQueues(ctx, scope, unanswered(err))
	}
	return queues, nil
}

var errWebhookNotCalled = errors.New("its webhook is not called in this namespace")

// ask sends a QueueReview as a dry run. The operator's mutating webhook writes the answer into it, and nothing is stored.
func (c *Client) ask(ctx context.Context, namespace string, question sluice.QueueReviewSpec, answer any) error {
	review := sluice.QueueReview{
		TypeMeta:   metav1.TypeMeta{APIVersion: sluice.SchemeGroupVersion.String(), Kind: "QueueReview"},
		ObjectMeta: metav1.ObjectMeta{Name: "question"}, Spec: question,
	}
	body, _ := json.Marshal(review) // Strings and numbers always encode.
	result := c.Sluice.SluiceV1alpha1().RESTClient().Post().Namespace(namespace).Resource("queuereviews").Param("dryRun", metav1.DryRunAll).
		SetHeader("Content-Type", "application/json").Body(body).Do(ctx)
	if err := result.Error(); noSuchNamespace(err) && question.AllNamespaces && namespace != metav1.NamespaceDefault {
		return c.ask(ctx, metav1.NamespaceDefault, question, answer)
	} else if err != nil {
		return err
	}
	body, _ = result.Raw()
	switch err := json.Unmarshal(body, &review); {
	case err != nil:
		return err
	case len(review.Answer) > 0:
		return packed.Decode(review.Answer, answer)
	case review.Annotations[api.ReceivedAnnotation] != "":
		return errors.New("it is starting or stopping, or no replica has led since it was installed")
	case question.AllNamespaces && namespace != metav1.NamespaceDefault:
		// The webhooks leave out kube-system and the operator's namespace, where administrators often work.
		return c.ask(ctx, metav1.NamespaceDefault, question, answer)
	}
	return errWebhookNotCalled
}

func noSuchNamespace(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsNotFound(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == "namespaces"
}

func unanswered(err error) api.Basis {
	why := "The operator did not answer: "
	if apierrors.IsForbidden(err) {
		why = "Asking the operator takes the right to create queuereviews.sluice.dev, which the role sluice-batch-user has: "
	}
	return api.Basis{Time: metav1.NewTime(time.Now()), Unanswered: fmt.Sprint(why, err)}
}
