from vit.tasks.task import Task


def errors(model, split):
    return (split.outputs(model)[:, 0] - split.labels).abs()


class Toy(Task):
    def loss(self, model, batch, generator):
        return (model(batch.images) - batch.mix(batch.labels[:, None].float())).abs().mean()

    def trivial_loss(self, classes):
        return classes

    def validate(self, model, split, wanted):
        return {"val_mae": errors(model, split).mean()}

    def score_images(self, model, split):
        return {"residual": split.outputs(model)[:, 0] - split.labels}

    def evaluate(self, model, split):
        each = errors(model, split)
        return {"test_mae": float(each.mean())}, {
            "scores": each,
            "worst": split.stored_images(each.topk(3).indices),
        }


TASK = Toy()
