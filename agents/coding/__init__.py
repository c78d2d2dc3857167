"""Coding agents: programs that speak the Agent Client Protocol, run as teammates."""
