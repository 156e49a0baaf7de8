package client

import (
	"context"
	"errors"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/explain/api"
)

// Rules returns what applies to the user in one LocalQueue of a namespace or, if localQueue is empty, in each.
func (c *Client) Rules(ctx context.Context, namespace, localQueue string) (*api.Rules, error) {
	rules := new(api.Rules)
	return rules, c.askOrFail(ctx, namespace, sluice.QueueReviewSpec{Question: sluice.QuestionRules, LocalQueue: localQueue}, rules)
}

// askOrFail is ask for a question that stored objects cannot answer.
func (c *Client) askOrFail(ctx context.Context, namespace string, question sluice.QueueReviewSpec, answer any) error {
	err := c.ask(ctx, namespace, question, answer)
	if err == nil || noSuchNamespace(err) {
		return err
	}
	return errors.New(unanswered(err).Unanswered)
}
