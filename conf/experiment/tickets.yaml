# Simulated support tickets: which team solves one, from its message.
data: {path: data/samples/tickets-simulated.csv, target: team}
model: {name: nca}
