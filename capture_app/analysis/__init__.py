"""From decoded events to phases, keyframes and frame requests."""
