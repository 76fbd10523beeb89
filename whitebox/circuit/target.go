package circuit

import (
	"context"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// An outcome is what one run makes of a graph's target.
type outcome struct {
	// target is in the units of the nodes' scores: the logit, or the slot's activation on the side that it fires on.
	target float64
	// reported is the answer's probability, or the slot's activation.
	reported float64
	token    int32 // the answer
}

func outcomeOf(row []float32) outcome {
	return outcome{float64(row[0]), float64(row[1]), int32(row[2])}
}

// targetReadout reads an [outcome] at the end of each row.
func (r *promptRun) targetReadout(rows []yat.Row) yat.Readout {
	if r.answer == nil {
		reduce := &nn.Reduction{Key: "slot's outcome", Build: buildSlotOutcome}
		reduce.Shared = []*yat.Tensor{numbers(r.target.Slot), yat.Filled(float32(r.value), 1)}
		return yat.Readout{Site: yat.Slots.At(r.target.Layer), At: nn.LastOf(rows), Reduce: reduce}
	}
	key := answerOutcome{spelt: r.model.Tokenizer().Size()}
	reduce := &nn.Reduction{Key: key, Build: key.build, Shared: r.answerInputs()}
	return yat.Readout{Site: r.model.Output(), Of: nn.Logits, At: nn.LastOf(rows), Reduce: reduce}
}

// measure runs some rows.
func (r *promptRun) measure(ctx context.Context, rows []yat.Row) (outcomes []outcome, err error) {
	measured, err := r.model.MeasureOne(ctx, rows, r.targetReadout(rows))
	if err != nil {
		return nil, err
	}
	for _, row := range measured.AllRows() {
		outcomes = append(outcomes, outcomeOf(row))
	}
	return outcomes, nil
}

// buildSlotOutcome takes the slot, and its activation in the unedited run. That is 0 in the unedited run itself.
func buildSlotOutcome(r nn.Reading) *graph.Node {
	slot := graph.BroadcastToDims(graph.InsertAxes(r.Shared[0], 0), r.Vectors.Shape().Dim(0), 1)
	activation, unedited := r.Entries(slot), graph.InsertAxes(r.Shared[1], 0)
	zero := graph.ZerosLike(activation)
	side := graph.StopGradient(graph.Sign(graph.Where(graph.Equal(unedited, zero), activation, unedited)))
	return graph.Concatenate([]*graph.Node{graph.Mul(activation, side), activation, zero}, 1)
}

// answerInputs returns the ids of the answer and of its rival, with −1 for either that is not given, and then the mean
// token.
func (r *promptRun) answerInputs() []*yat.Tensor {
	versus := -1
	if r.answer.VersusID != nil {
		versus = int(*r.answer.VersusID)
	}
	return []*yat.Tensor{numbers(int(r.answer.TokenID), versus), r.model.MeanToken()}
}

// An answerOutcome reads the answer's logit over its rival's, or else over the mean token's. An answer that is not
// given is the likeliest of the tokens that have a spelling.
type answerOutcome struct{ spelt int }

func (a answerOutcome) build(r nn.Reading) *graph.Node {
	ids := integers(r.Shared[0])
	logits := graph.StopGradient(r.Vectors)
	likeliest := graph.ArgMax(graph.SliceAxis(logits, 1, graph.AxisRange(0, min(a.spelt, logits.Shape().Dim(1)))), -1)
	answers := graph.Where(isNone(ids[0]), likeliest, ids[0])
	direction := leadDirection(r.Unembedding, answers, ids[1], r.Shared[1])
	answers = graph.InsertAxes(answers, -1)
	return graph.Concatenate([]*graph.Node{
		graph.ReduceAndKeep(graph.Mul(r.Normed, graph.StopGradient(direction)), graph.ReduceSum, -1),
		graph.StopGradient(ops.PickInRows(graph.Softmax(logits, -1), answers)),
		graph.StopGradient(graph.ConvertDType(answers, dtypes.Float32)),
	}, 1)
}

// leadDirection returns the directions [N, D] in which some answers' leads read the final norm's output.
func leadDirection(unembedding ops.Operand, answers, versus, meanToken *graph.Node) *graph.Node {
	rival := unembedding.Rows(graph.Reshape(graph.MaxScalar(versus, 0), 1))
	return graph.Sub(unembedding.Rows(answers), graph.Where(isNone(versus), meanToken, rival))
}
