"""A block of one's own, an event, and what happens when the bounces never end."""

import symsim as ss


class Ball(ss.Block):
    gravity = ss.Parameter(9.81)
    height = ss.State(1.0)
    speed = ss.State(0.0)

    def equations(self):
        return {ss.der(self.height): self.speed, ss.der(self.speed): -self.gravity}


m = ss.Model("bouncing ball")
ball = m.add("ball", Ball())
m.when("bounce", ss.falls(ball.height), {ball.speed: -0.8 * ball.speed})
print(m.equations())

try:
    m.compile().run(5.0, jumps=True)
except ss.SimulationError as error:
    print(error)
    print("The first impacts:", error.result.events["bounce"][:3])
    error.result.plot().figure.savefig("bouncing_ball.png")
    print("The picture is in bouncing_ball.png.")
