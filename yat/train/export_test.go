package train

var SuitedBatch = suitedBatch

// HoldFewShards has a step add its shards' gradients up as early as it can, until restore is called.
func HoldFewShards() (restore func()) {
	before := mostHeld
	mostHeld = 1
	return func() { mostHeld = before }
}
